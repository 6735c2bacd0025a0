/* What happens before any call answers: it is counted, and may be delayed, held, failed or refused. */
#include "standin.h"
#include <fcntl.h>
#include <unistd.h>

static void record(const char *call, Target target) {
    int log = open(sysroot_path("hardware/calls"), O_WRONLY | O_APPEND | O_CLOEXEC);
    if (log < 0) return;
    dprintf(log, "%s %d\n", call, target.gpu);
    close(log);
}

/* The most specific rule of one kind: for the GPU before the node, and for the exact symbol before its
 * name without `_v2`, before every call. */
static const char *rule(const char *kind, const char *call, Target target) {
    Target scopes[] = {{target.gpu, NONE}, NODE};
    for (int scope = 0; scope < 2; scope++) {
        const char *value = lookup(scopes[scope], format("%s.%s", kind, call));
        if (!value) value = lookup(scopes[scope], format("%s.%.*s", kind, (int)strcspn(call, "_"), call));
        if (!value) value = lookup(scopes[scope], format("%s.*", kind));
        if (value) return value;
    }
    return NULL;
}

static int is_privileged(void) {
    int planted;
    return scan(NODE, "privileged", "%d", &planted) == NVML_SUCCESS ? planted : geteuid() == 0;
}

nvmlReturn_t planted_fault(const char *call, Target target) {
    const char *value;
    reload();
    record(call, target);
    if (lookup(NODE, format("absent.%s", call))) return NVML_ERROR_FUNCTION_NOT_FOUND;
    if ((value = rule("delay", call, target))) {
        for (double end = monotonic() + atof(value); monotonic() < end;) usleep(5000);
        reload();
    }
    while (rule("hang", call, target)) {
        usleep(20000);
        reload();
    }
    if ((value = rule("error", call, target))) return atoi(value);
    if (target.mig == NONE && rule("root_only", call, target) && !is_privileged()) return NVML_ERROR_NO_PERMISSION;
    return NVML_SUCCESS;
}
