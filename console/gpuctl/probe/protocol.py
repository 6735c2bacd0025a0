"""The constants that both ends of the wire share. The frames are in `wire`."""

MAGIC = "gpuctl-probe 1"
HEARTBEAT_S = 2.0
SILENCE_LIMIT_S = 8.0  # With no heartbeat for this long, the probe exits.
MAX_FRAME_BYTES = 4 << 20
