/*
 * A stand-in for libnvidia-ml.so.1 with known values. It is built against NVIDIA's own nvml.h, so
 * the compiler holds each function to NVIDIA's declaration, and every constant and field is theirs.
 *
 * There are three GPUs. GPU 1 has two MIG devices. Most values are a base plus 1000 times the
 * device's number. GPU 2 hangs while the file KNOWN_NVML_HANG exists, and is lost while
 * KNOWN_NVML_LOST does.
 */
#include <nvml.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

#define FIRST_MIG 10
#define MEBIBYTES(count) ((unsigned long long)(count) << 20)
#define GET(name, ...) nvmlReturn_t nvmlDeviceGet##name(nvmlDevice_t device, __VA_ARGS__)
#define VALUE(base) ((base) + 1000 * number_of(device))
#define ANSWER(...)                       \
	{                                 \
		__VA_ARGS__;              \
		return status_of(device); \
	}

static unsigned number_of(nvmlDevice_t device)
{
	return (uintptr_t)device - 1;
}

static bool exists(const char *variable)
{
	return getenv(variable) && access(getenv(variable), F_OK) == 0;
}

static nvmlReturn_t status_of(nvmlDevice_t device)
{
	while (number_of(device) == 2 && exists("KNOWN_NVML_HANG"))
		usleep(10000);
	return number_of(device) == 2 && exists("KNOWN_NVML_LOST") ? NVML_ERROR_GPU_IS_LOST
								   : NVML_SUCCESS;
}

nvmlReturn_t nvmlInit_v2(void)
{
	return exists("KNOWN_NVML_NO_DRIVER") ? NVML_ERROR_DRIVER_NOT_LOADED : NVML_SUCCESS;
}

nvmlReturn_t nvmlShutdown(void)
{
	return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetCount_v2(unsigned *count)
{
	*count = 3;
	return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetHandleByIndex_v2(unsigned index, nvmlDevice_t *device)
{
	*device = (nvmlDevice_t)(uintptr_t)(index + 1);
	return NVML_SUCCESS;
}

GET(PciInfo_v3, nvmlPciInfo_t *pci)
{
	*pci = (nvmlPciInfo_t){ .domain = 1, .bus = 0x3a + number_of(device), .device = 2 };
	return NVML_SUCCESS;
}

/* clang-format off */
GET(UUID, char *text, unsigned size) ANSWER(snprintf(text, size, "GPU-%u", number_of(device)))
GET(Serial, char *text, unsigned size) ANSWER(snprintf(text, size, "S%u", number_of(device)))
GET(BoardPartNumber, char *text, unsigned size) ANSWER(snprintf(text, size, "900-1"))
GET(Name, char *text, unsigned size)
ANSWER(snprintf(text, size, "NVIDIA A100 MIG %ug.5gb", number_of(device) - FIRST_MIG + 1))

GET(UtilizationRates, nvmlUtilization_t *use) ANSWER(use->gpu = VALUE(1), use->memory = VALUE(2))
GET(EncoderUtilization, unsigned *use, unsigned *period) ANSWER(*use = VALUE(3), *period = 9)
GET(DecoderUtilization, unsigned *use, unsigned *period) ANSWER(*use = VALUE(4), *period = 9)
GET(MemoryInfo, nvmlMemory_t *memory)
ANSWER(*memory = (nvmlMemory_t){ .total = MEBIBYTES(VALUE(81920)),
				 .used = MEBIBYTES(VALUE(5)), .free = 1 })
GET(BAR1MemoryInfo, nvmlBAR1Memory_t *memory)
ANSWER(*memory = (nvmlBAR1Memory_t){ .bar1Total = MEBIBYTES(VALUE(256)),
				     .bar1Used = MEBIBYTES(VALUE(6)), .bar1Free = 1 })
GET(Temperature, nvmlTemperatureSensors_t sensor, unsigned *degrees)
ANSWER(*degrees = sensor == NVML_TEMPERATURE_GPU ? VALUE(7) : 0)
GET(PowerUsage, unsigned *milliwatts) ANSWER(*milliwatts = 1000 * VALUE(8) + 500)
GET(PowerManagementLimit, unsigned *milliwatts) ANSWER(*milliwatts = 1000 * VALUE(9))
GET(PerformanceState, nvmlPstates_t *state) ANSWER(*state = NVML_PSTATE_8)
GET(RemappedRows, unsigned *corrected, unsigned *uncorrected, unsigned *pending, unsigned *failed)
ANSWER(*corrected = VALUE(12), *uncorrected = VALUE(13), *pending = 1, *failed = 0)
GET(TotalEccErrors, nvmlMemoryErrorType_t type, nvmlEccCounterType_t span,
    unsigned long long *count)
ANSWER(*count = span != NVML_AGGREGATE_ECC ? 0
	      : type == NVML_MEMORY_ERROR_TYPE_CORRECTED ? VALUE(10) : VALUE(11))

/* It uses 250 W. */
GET(TotalEnergyConsumption, unsigned long long *millijoules)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	*millijoules = (1ULL << 40) + now.tv_sec * 250000ULL + now.tv_nsec / 4000;
	return status_of(device);
}

/* Only GPU 0 has a fan and ECC. */
GET(FanSpeed, unsigned *percent)
{
	*percent = 40;
	return number_of(device) ? NVML_ERROR_NOT_SUPPORTED : NVML_SUCCESS;
}

GET(EccMode, nvmlEnableState_t *current, nvmlEnableState_t *pending)
{
	*current = NVML_FEATURE_ENABLED;
	*pending = NVML_FEATURE_DISABLED;
	return number_of(device) ? NVML_ERROR_NOT_SUPPORTED : NVML_SUCCESS;
}

static const unsigned clocks[] = { [NVML_CLOCK_GRAPHICS] = 20, [NVML_CLOCK_SM] = 21,
				   [NVML_CLOCK_MEM] = 22, [NVML_CLOCK_VIDEO] = 23 };
GET(ClockInfo, nvmlClockType_t type, unsigned *mhz) ANSWER(*mhz = VALUE(clocks[type]))
GET(MaxClockInfo, nvmlClockType_t type, unsigned *mhz) ANSWER(*mhz = VALUE(clocks[type] + 10))

static const unsigned violations[] = {
	[NVML_PERF_POLICY_POWER] = 40,
	[NVML_PERF_POLICY_THERMAL] = 41,
	[NVML_PERF_POLICY_SYNC_BOOST] = 42,
	[NVML_PERF_POLICY_BOARD_LIMIT] = 43,
	[NVML_PERF_POLICY_LOW_UTILIZATION] = 44,
	[NVML_PERF_POLICY_RELIABILITY] = 45,
	[NVML_PERF_POLICY_TOTAL_APP_CLOCKS] = 46,
	[NVML_PERF_POLICY_TOTAL_BASE_CLOCKS] = 47,
};
GET(ViolationStatus, nvmlPerfPolicyType_t policy, nvmlViolationTime_t *time)
ANSWER(time->referenceTime = 1, time->violationTime = VALUE(violations[policy]) * 1000000000ULL)

/* It fills the whole list, so that a list of too small entries would overflow. */
GET(ComputeRunningProcesses_v3, unsigned *count, nvmlProcessInfo_t *list)
{
	for (unsigned i = 0; i < *count; i++)
		list[i] = (nvmlProcessInfo_t){ .pid = i };
	*count = 3;
	return status_of(device);
}

/* Of GPU 0, the links 0 and 2 are active. The function for graphics processes is left out. */
GET(NvLinkState, unsigned link, nvmlEnableState_t *state)
{
	*state = link == 1 ? NVML_FEATURE_DISABLED : NVML_FEATURE_ENABLED;
	return number_of(device) || link > 2 ? NVML_ERROR_NOT_SUPPORTED : NVML_SUCCESS;
}

static const unsigned link_errors[] = {
	[NVML_NVLINK_ERROR_DL_REPLAY] = 50,   [NVML_NVLINK_ERROR_DL_RECOVERY] = 51,
	[NVML_NVLINK_ERROR_DL_CRC_FLIT] = 52, [NVML_NVLINK_ERROR_DL_CRC_DATA] = 53,
	[NVML_NVLINK_ERROR_DL_ECC_DATA] = 54,
};
GET(NvLinkErrorCounter, unsigned link, nvmlNvLinkErrorCounter_t counter, unsigned long long *count)
ANSWER(*count = link_errors[counter] + 100 * link)

GET(MigMode, unsigned *current, unsigned *pending)
ANSWER(*current = number_of(device) == 1 ? NVML_DEVICE_MIG_ENABLE : NVML_DEVICE_MIG_DISABLE,
       *pending = !*current)
GET(MaxMigDeviceCount, unsigned *count) ANSWER(*count = 7)

GET(MigDeviceHandleByIndex, unsigned index, nvmlDevice_t *mig)
{
	*mig = (nvmlDevice_t)(uintptr_t)(FIRST_MIG + index + 1);
	return index == 0 || index == 2 ? status_of(device) : NVML_ERROR_NOT_FOUND;
}
/* clang-format on */
