/* MIG devices, GPU instances and their profiles, and GPM, which alone measures an instance's use. */
#include "standin.h"

nvmlReturn_t nvmlDeviceGetMigMode(nvmlDevice_t device, unsigned *current, unsigned *pending) {
    ENTER(device);
    return scan(target, "mig_mode", "%u %u", current, pending);
}

static nvmlReturn_t require_mig_mode(Target target) {
    unsigned enabled;
    TRY(scan(target, "mig_mode", "%u", &enabled));
    return enabled ? NVML_SUCCESS : NVML_ERROR_NOT_SUPPORTED;
}

nvmlReturn_t nvmlDeviceGetMigDeviceHandleByIndex(nvmlDevice_t device, unsigned index, nvmlDevice_t *mig) {
    unsigned most;
    ENTER(device);
    TRY(require_mig_mode(target));
    TRY(scan(target, "max_mig_devices", "%u", &most));
    REQUIRE(index < most);
    target.mig = index;
    if (!lookup(target, "uuid")) return NVML_ERROR_NOT_FOUND;
    *mig = handle_of(target);
    return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetDeviceHandleFromMigDeviceHandle(nvmlDevice_t mig, nvmlDevice_t *device) {
    ENTER(mig);
    REQUIRE(target.mig != NONE);
    *device = handle_of((Target){target.gpu, NONE});
    return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetAttributes_v2(nvmlDevice_t device, nvmlDeviceAttributes_t *attributes) {
    ENTER(device);
    memset(attributes, 0, sizeof *attributes);
    return scan(target, "attributes", "%u %u %u %llu", &attributes->multiprocessorCount,
                &attributes->gpuInstanceSliceCount, &attributes->computeInstanceSliceCount, &attributes->memorySizeMB);
}

static nvmlReturn_t read_profile(Target target, const char *key, nvmlGpuInstanceProfileInfo_v2_t *info) {
    REQUIRE_VERSION(info->version == nvmlGpuInstanceProfileInfo_v2);
    *info = (nvmlGpuInstanceProfileInfo_v2_t){.version = info->version};
    return scan(target, key, "%u %u %u %u %llu %95[^\n]", &info->id, &info->sliceCount, &info->instanceCount,
                &info->multiprocessorCount, &info->memorySizeMB, info->name);
}

/* `profile` is one of NVML_GPU_INSTANCE_PROFILE_*, which is not the profile's id. */
nvmlReturn_t nvmlDeviceGetGpuInstanceProfileInfoV(nvmlDevice_t device, unsigned profile,
                                                  nvmlGpuInstanceProfileInfo_v2_t *info) {
    ENTER(device);
    REQUIRE(profile < NVML_GPU_INSTANCE_PROFILE_COUNT);
    return read_profile(target, format("profile.%u", profile), info);
}

nvmlReturn_t nvmlDeviceGetGpuInstanceProfileInfoByIdV(nvmlDevice_t device, unsigned id,
                                                      nvmlGpuInstanceProfileInfo_v2_t *info) {
    ENTER(device);
    return read_profile(target, format("profile_by_id.%u", id), info);
}

nvmlReturn_t nvmlDeviceGetGpuInstanceProfileInfo(nvmlDevice_t device, unsigned profile,
                                                 nvmlGpuInstanceProfileInfo_t *info) {
    ENTER(device);
    REQUIRE(profile < NVML_GPU_INSTANCE_PROFILE_COUNT);
    memset(info, 0, sizeof *info);
    return scan(target, format("profile.%u", profile), "%u %u %u %u %llu", &info->id, &info->sliceCount,
                &info->instanceCount, &info->multiprocessorCount, &info->memorySizeMB);
}

/* The value is "SIZE START...". Without an array, the caller gets the count. */
nvmlReturn_t nvmlDeviceGetGpuInstancePossiblePlacements_v2(nvmlDevice_t device, unsigned profile_id,
                                                           nvmlGpuInstancePlacement_t *placements, unsigned *count) {
    unsigned long long size, start;
    ENTER(device);
    const char *cursor = lookup(target, format("placements.%u", profile_id));
    if (!cursor) return NVML_ERROR_NOT_SUPPORTED;
    next_number(&cursor, &size);
    for (*count = 0; next_number(&cursor, &start); ++*count)
        if (placements) placements[*count] = (nvmlGpuInstancePlacement_t){start, size};
    return NVML_SUCCESS;
}

/* A GPU instance's handle holds its id where a MIG device's holds its index. */
nvmlReturn_t nvmlDeviceGetGpuInstances(nvmlDevice_t device, unsigned profile_id, nvmlGpuInstance_t *instances,
                                       unsigned *count) {
    unsigned long long id;
    ENTER(device);
    TRY(require_mig_mode(target));
    const char *cursor = lookup(target, format("instances.%u", profile_id));
    REQUIRE(cursor && instances && count);
    for (*count = 0; next_number(&cursor, &id); ++*count) instances[*count] = handle_of((Target){target.gpu, id});
    return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetGpuInstanceById(nvmlDevice_t device, unsigned id, nvmlGpuInstance_t *instance) {
    ENTER(device);
    TRY(require_mig_mode(target));
    if (!lookup(target, format("instance.%u", id))) return NVML_ERROR_NOT_FOUND;
    *instance = handle_of((Target){target.gpu, id});
    return NVML_SUCCESS;
}

nvmlReturn_t nvmlGpuInstanceGetInfo(nvmlGpuInstance_t instance, nvmlGpuInstanceInfo_t *info) {
    ENTER(instance);
    Target parent = {target.gpu, NONE};
    info->device = handle_of(parent);
    info->id = target.mig;
    REQUIRE(scan(parent, format("instance.%u", info->id), "%u %u %u", &info->profileId, &info->placement.start,
                 &info->placement.size) == NVML_SUCCESS);
    return NVML_SUCCESS;
}

struct nvmlGpmSample_st { double taken_at, sm_util, tensor_util; };

nvmlReturn_t nvmlGpmQueryDeviceSupport(nvmlDevice_t device, nvmlGpmSupport_t *support) {
    ENTER(device);
    REQUIRE_VERSION(support->version == NVML_GPM_SUPPORT_VERSION);
    support->isSupportedDevice = lookup(target, "gpm") != NULL;
    return NVML_SUCCESS;
}

nvmlReturn_t nvmlGpmSampleAlloc(nvmlGpmSample_t *sample) {
    TRY(enter(__func__, NODE));
    *sample = calloc(1, sizeof **sample);
    return NVML_SUCCESS;
}

nvmlReturn_t nvmlGpmSampleFree(nvmlGpmSample_t sample) {
    TRY(enter(__func__, NODE));
    free(sample);
    return NVML_SUCCESS;
}

nvmlReturn_t nvmlGpmSampleGet(nvmlDevice_t device, nvmlGpmSample_t sample) {
    ENTER(device);
    sample->taken_at = monotonic();
    return scan(target, "gpm", "%lf %lf", &sample->sm_util, &sample->tensor_util);
}

nvmlReturn_t nvmlGpmMigSampleGet(nvmlDevice_t device, unsigned gi, nvmlGpmSample_t sample) {
    ENTER(device);
    if (!lookup(target, "gpm")) return NVML_ERROR_NOT_SUPPORTED;
    sample->taken_at = monotonic();
    REQUIRE(scan(target, format("gpm.%u", gi), "%lf", &sample->sm_util) == NVML_SUCCESS);
    return NVML_SUCCESS;
}

/* NVML asks for samples over 100 ms apart and does not say what closer ones give, so they are refused. */
nvmlReturn_t nvmlGpmMetricsGet(nvmlGpmMetricsGet_t *request) {
    TRY(enter(__func__, NODE));
    REQUIRE_VERSION(request->version == NVML_GPM_METRICS_GET_VERSION);
    REQUIRE(request->sample1 && request->sample2 && request->sample1->taken_at);
    REQUIRE(request->sample2->taken_at - request->sample1->taken_at > 0.1);
    for (nvmlGpmMetric_t *metric = request->metrics; metric < request->metrics + request->numMetrics; metric++) {
        int known = metric->metricId == NVML_GPM_METRIC_SM_UTIL || metric->metricId == NVML_GPM_METRIC_GRAPHICS_UTIL;
        int tensor = metric->metricId == NVML_GPM_METRIC_ANY_TENSOR_UTIL;
        metric->nvmlReturn = known || tensor ? NVML_SUCCESS : NVML_ERROR_NOT_SUPPORTED;
        metric->value = known ? request->sample2->sm_util : tensor ? request->sample2->tensor_util : 0;
    }
    return NVML_SUCCESS;
}
