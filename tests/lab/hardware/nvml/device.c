/* Identity and readings. */
#include "standin.h"

#define TEXT(function, key) \
    nvmlReturn_t function(nvmlDevice_t device, char *text, unsigned size) { \
        ENTER(device); \
        return copy_text(target, key, text, size); \
    }

#define NUMBER(function, type, key) \
    nvmlReturn_t function(nvmlDevice_t device, type *result) { \
        unsigned long long number; \
        ENTER(device); \
        REQUIRE(result); \
        TRY(scan(target, key, "%llu", &number)); \
        *result = number; \
        return NVML_SUCCESS; \
    }

/* One of several numbers, chosen by an enum. */
#define CHOICE(function, choice_type, key) \
    nvmlReturn_t function(nvmlDevice_t device, choice_type choice, unsigned *result) { \
        ENTER(device); \
        REQUIRE(result); \
        return scan(target, format(key ".%d", choice), "%u", result); \
    }

TEXT(nvmlDeviceGetName, "name")
TEXT(nvmlDeviceGetUUID, "uuid")
TEXT(nvmlDeviceGetSerial, "serial")
TEXT(nvmlDeviceGetVbiosVersion, "vbios")

NUMBER(nvmlDeviceGetMinorNumber, unsigned, "minor")
NUMBER(nvmlDeviceGetModuleId, unsigned, "module_id")
NUMBER(nvmlDeviceGetArchitecture, nvmlDeviceArchitecture_t, "architecture")
NUMBER(nvmlDeviceGetPersistenceMode, nvmlEnableState_t, "persistence")
NUMBER(nvmlDeviceGetPowerUsage, unsigned, "power")
NUMBER(nvmlDeviceGetEnforcedPowerLimit, unsigned, "power_limit")
NUMBER(nvmlDeviceGetPowerManagementLimit, unsigned, "power_limit")
NUMBER(nvmlDeviceGetPowerManagementDefaultLimit, unsigned, "power_default")
NUMBER(nvmlDeviceGetCurrentClocksEventReasons, unsigned long long, "clock_reasons")
NUMBER(nvmlDeviceGetCurrentClocksThrottleReasons, unsigned long long, "clock_reasons")
NUMBER(nvmlDeviceGetCurrPcieLinkGeneration, unsigned, "pcie_gen")
NUMBER(nvmlDeviceGetCurrPcieLinkWidth, unsigned, "pcie_width")
NUMBER(nvmlDeviceGetMaxPcieLinkGeneration, unsigned, "pcie_gen_max")
NUMBER(nvmlDeviceGetMaxPcieLinkWidth, unsigned, "pcie_width_max")
NUMBER(nvmlDeviceGetPcieReplayCounter, unsigned, "pcie_replays")
NUMBER(nvmlDeviceGetRetiredPagesPendingStatus, nvmlEnableState_t, "retired_pending")
NUMBER(nvmlDeviceGetMaxMigDeviceCount, unsigned, "max_mig_devices")
NUMBER(nvmlDeviceIsMigDeviceHandle, unsigned, "is_mig")
NUMBER(nvmlDeviceGetGpuInstanceId, unsigned, "gi")
NUMBER(nvmlDeviceGetComputeInstanceId, unsigned, "ci")

CHOICE(nvmlDeviceGetTemperature, nvmlTemperatureSensors_t, "temp")
CHOICE(nvmlDeviceGetTemperatureThreshold, nvmlTemperatureThresholds_t, "temp_threshold")
CHOICE(nvmlDeviceGetClockInfo, nvmlClockType_t, "clock")
CHOICE(nvmlDeviceGetMaxClockInfo, nvmlClockType_t, "clock_max")

nvmlReturn_t nvmlDeviceGetPciInfo_v3(nvmlDevice_t device, nvmlPciInfo_t *pci) {
    ENTER(device);
    TRY(scan(target, "pci", "%x:%x:%x", &pci->domain, &pci->bus, &pci->device));
    snprintf(pci->busId, sizeof pci->busId, NVML_DEVICE_PCI_BUS_ID_FMT, NVML_DEVICE_PCI_BUS_ID_FMT_ARGS(pci));
    snprintf(pci->busIdLegacy, sizeof pci->busIdLegacy, NVML_DEVICE_PCI_BUS_ID_LEGACY_FMT,
             NVML_DEVICE_PCI_BUS_ID_FMT_ARGS(pci));
    return scan(target, "pci_id", "%u", &pci->pciDeviceId);
}

nvmlReturn_t nvmlDeviceGetUtilizationRates(nvmlDevice_t device, nvmlUtilization_t *rates) {
    ENTER(device);
    return scan(target, "utilization", "%u %u", &rates->gpu, &rates->memory);
}

/* The first version counts the driver's reserved memory as used. */
nvmlReturn_t nvmlDeviceGetMemoryInfo(nvmlDevice_t device, nvmlMemory_t *memory) {
    unsigned long long reserved;
    ENTER(device);
    TRY(scan(target, "memory", "%llu %llu %llu", &memory->total, &reserved, &memory->used));
    memory->used += reserved;
    memory->free = memory->total - memory->used;
    return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetMemoryInfo_v2(nvmlDevice_t device, nvmlMemory_v2_t *memory) {
    ENTER(device);
    REQUIRE_VERSION(memory->version == nvmlMemory_v2);
    TRY(scan(target, "memory", "%llu %llu %llu", &memory->total, &memory->reserved, &memory->used));
    memory->free = memory->total - memory->reserved - memory->used;
    return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetTemperatureV(nvmlDevice_t device, nvmlTemperature_t *reading) {
    ENTER(device);
    REQUIRE_VERSION(reading->version == nvmlTemperature_v1);
    return scan(target, format("temp.%d", reading->sensorType), "%d", &reading->temperature);
}

nvmlReturn_t nvmlDeviceGetMarginTemperature(nvmlDevice_t device, nvmlMarginTemperature_t *margin) {
    ENTER(device);
    REQUIRE_VERSION(margin->version == nvmlMarginTemperature_v1);
    return scan(target, "temp_margin", "%d", &margin->marginTemperature);
}

nvmlReturn_t nvmlDeviceGetPowerManagementLimitConstraints(nvmlDevice_t device, unsigned *low, unsigned *high) {
    ENTER(device);
    return scan(target, "power_range", "%u %u", low, high);
}

/* The value is "PID MEMORY GI CI" for each process. */
static nvmlReturn_t list_processes(Target target, const char *key, unsigned *count, nvmlProcessInfo_t *infos) {
    REQUIRE(count && (infos || !*count));
    const char *cursor = lookup(target, key);
    if (!cursor) return NVML_ERROR_NOT_SUPPORTED;
    unsigned room = *count;
    unsigned long long pid, memory, gi, ci;
    for (*count = 0; next_number(&cursor, &pid); ++*count) {
        next_number(&cursor, &memory);
        next_number(&cursor, &gi);
        next_number(&cursor, &ci);
        if (*count < room) infos[*count] = (nvmlProcessInfo_t){pid, memory, gi, ci};
    }
    return *count > room ? NVML_ERROR_INSUFFICIENT_SIZE : NVML_SUCCESS;
}

#define PROCESSES(function, key) \
    nvmlReturn_t function(nvmlDevice_t device, unsigned *count, nvmlProcessInfo_t *infos) { \
        ENTER(device); \
        return list_processes(target, key, count, infos); \
    }

PROCESSES(nvmlDeviceGetComputeRunningProcesses_v2, "processes.compute")
PROCESSES(nvmlDeviceGetComputeRunningProcesses_v3, "processes.compute")
PROCESSES(nvmlDeviceGetGraphicsRunningProcesses_v2, "processes.graphics")
PROCESSES(nvmlDeviceGetGraphicsRunningProcesses_v3, "processes.graphics")
PROCESSES(nvmlDeviceGetMPSComputeRunningProcesses_v2, "processes.mps")
PROCESSES(nvmlDeviceGetMPSComputeRunningProcesses_v3, "processes.mps")
