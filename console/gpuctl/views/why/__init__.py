"""Why a node or a job is as it is: one account, for the screen, the command and its JSON."""
