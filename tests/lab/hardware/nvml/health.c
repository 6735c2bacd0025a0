/* Memory health, NVLinks, the fabric, and batched fields. */
#include "standin.h"
#include <time.h>

nvmlReturn_t nvmlDeviceGetEccMode(nvmlDevice_t device, nvmlEnableState_t *current, nvmlEnableState_t *pending) {
    ENTER(device);
    TRY(scan(target, "ecc_mode", "%u", current));
    *pending = *current;
    return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetTotalEccErrors(nvmlDevice_t device, nvmlMemoryErrorType_t type,
                                         nvmlEccCounterType_t counter, unsigned long long *count) {
    ENTER(device);
    return scan(target, format("ecc.%d.%d", type, counter), "%llu", count);
}

nvmlReturn_t nvmlDeviceGetSramEccErrorStatus(nvmlDevice_t device, nvmlEccSramErrorStatus_t *status) {
    ENTER(device);
    REQUIRE_VERSION(status->version == nvmlEccSramErrorStatus_v1);
    *status = (nvmlEccSramErrorStatus_t){.version = status->version};
    return scan(target, "sram_threshold_exceeded", "%u", &status->bThresholdExceeded);
}

nvmlReturn_t nvmlDeviceGetRemappedRows(nvmlDevice_t device, unsigned *corrected, unsigned *uncorrected,
                                       unsigned *pending, unsigned *failed) {
    ENTER(device);
    return scan(target, "remaps", "%u %u %u %u", corrected, uncorrected, pending, failed);
}

nvmlReturn_t nvmlDeviceGetRetiredPages(nvmlDevice_t device, nvmlPageRetirementCause_t cause, unsigned *count,
                                       unsigned long long *addresses) {
    ENTER(device);
    unsigned room = *count;
    TRY(scan(target, format("retired.%d", cause), "%u", count));
    if (*count > room) return NVML_ERROR_INSUFFICIENT_SIZE;
    for (unsigned page = 0; page < *count; page++) addresses[page] = 0x100000ull * (cause + 1) + page;
    return NVML_SUCCESS;
}

/* A link past the last is an invalid argument, on a GPU that has links at all. */
static nvmlReturn_t check_link(Target target, unsigned link) {
    unsigned count;
    TRY(scan(target, "nvlinks", "%u", &count));
    REQUIRE(link < count);
    return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetNvLinkState(nvmlDevice_t device, unsigned link, nvmlEnableState_t *active) {
    ENTER(device);
    TRY(check_link(target, link));
    return scan(target, format("nvlink_up.%u", link), "%u", active);
}

nvmlReturn_t nvmlDeviceGetNvLinkErrorCounter(nvmlDevice_t device, unsigned link, nvmlNvLinkErrorCounter_t counter,
                                             unsigned long long *count) {
    ENTER(device);
    TRY(check_link(target, link));
    return scan(target, format("nvlink_errors.%u.%d", link, counter), "%llu", count);
}

nvmlReturn_t nvmlDeviceGetGpuFabricInfo(nvmlDevice_t device, nvmlGpuFabricInfo_t *info) {
    ENTER(device);
    memset(info, 0, sizeof *info);
    return scan(target, "fabric", "%hhu %u", &info->state, &info->status);
}

/* Version 3 only adds to the end of version 2. */
nvmlReturn_t nvmlDeviceGetGpuFabricInfoV(nvmlDevice_t device, nvmlGpuFabricInfoV_t *info) {
    ENTER(device);
    unsigned version = info->version;
    REQUIRE_VERSION(version == nvmlGpuFabricInfo_v2 || version == nvmlGpuFabricInfo_v3);
    memset(info, 0, version == nvmlGpuFabricInfo_v2 ? sizeof(nvmlGpuFabricInfo_v2_t) : sizeof(nvmlGpuFabricInfo_v3_t));
    info->version = version;
    return scan(target, "fabric", "%hhu %u", &info->state, &info->status);
}

/* The value is "TYPE NUMBER", and for a counter that runs "TYPE NUMBER RATE SINCE". */
static nvmlReturn_t read_field(Target target, nvmlFieldValue_t *field) {
    nvmlReturn_t planted;
    if (scan(target, format("field_error.%u", field->fieldId), "%u", &planted) == NVML_SUCCESS) return planted;

    const char *key = format("field.%u.%u", field->fieldId, field->scopeId);
    if (!lookup(target, key)) key = format("field.%u", field->fieldId);
    long long number;
    double rate = 0, since = 0;
    TRY(scan(target, key, "%u %lld %lf %lf", &field->valueType, &number, &rate, &since));
    number += (long long)(rate * (monotonic() - since));

    /* The rest of the union is left dirty, so that a caller who ignores the type reads nonsense. */
    memset(&field->value, 0x5a, sizeof field->value);
    if (field->valueType == NVML_VALUE_TYPE_UNSIGNED_INT) field->value.uiVal = number;
    else if (field->valueType == NVML_VALUE_TYPE_SIGNED_INT) field->value.siVal = number;
    else field->value.ullVal = number;
    return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetFieldValues(nvmlDevice_t device, int count, nvmlFieldValue_t *fields) {
    struct timespec now;
    ENTER(device);
    REQUIRE(fields);
    clock_gettime(CLOCK_REALTIME, &now);
    for (nvmlFieldValue_t *field = fields; field < fields + count; field++) {
        field->timestamp = now.tv_sec * 1000000ll + now.tv_nsec / 1000;
        field->latencyUsec = 0;
        field->nvmlReturn = read_field(target, field);
    }
    return NVML_SUCCESS;
}
