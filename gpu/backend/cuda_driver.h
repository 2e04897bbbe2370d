/* The CUDA driver, loaded at run time, so that nothing needs it in order to start. */
#ifndef GPU_BACKEND_CUDA_DRIVER_H
#define GPU_BACKEND_CUDA_DRIVER_H

#include <cuda.h>
#include <cudaTypedefs.h>
#include <stddef.h>

/* Each is asked for at the version of its typedef, since later ones change signatures. */
#define DRIVER_FUNCTIONS(X)                            \
    X(GetErrorName, 6000)                              \
    X(DriverGetVersion, 2020)                          \
    X(Init, 2000)                                      \
    X(DeviceGetCount, 2000)                            \
    X(DeviceGet, 2000)                                 \
    X(DeviceGetName, 2000)                             \
    X(DeviceTotalMem, 3020)                            \
    X(DeviceGetAttribute, 2000)                        \
    X(DevicePrimaryCtxRetain, 7000)                    \
    X(DevicePrimaryCtxRelease, 11000)                  \
    X(CtxSetCurrent, 4000)                             \
    X(ThreadExchangeStreamCaptureMode, 10010)          \
    X(StreamCreateWithPriority, 5050)                  \
    X(StreamDestroy, 4000)                             \
    X(StreamQuery, 2000)                               \
    X(StreamSynchronize, 2000)                         \
    X(StreamWriteValue64, 11070)                       \
    X(LaunchKernel, 4000)                              \
    X(LaunchKernelEx, 11060)                           \
    X(OccupancyMaxActiveBlocksPerMultiprocessor, 6050) \
    X(OccupancyMaxActiveClusters, 11070)               \
    X(OccupancyMaxPotentialBlockSize, 6050)            \
    X(TensorMapEncodeTiled, 12000)                     \
    X(LaunchHostFunc, 10000)                           \
    X(EventCreate, 2000)                               \
    X(EventDestroy, 4000)                              \
    X(EventRecord, 2000)                               \
    X(EventQuery, 2000)                                \
    X(EventSynchronize, 2000)                          \
    X(EventElapsedTime, 2000)                          \
    X(GraphCreate, 10000)                              \
    X(GraphDestroy, 10000)                             \
    X(GraphAddKernelNode, 12000)                       \
    X(GraphAddDependencies, 12030)                     \
    X(GraphKernelNodeSetAttribute, 11000)              \
    X(GraphInstantiateWithFlags, 11040)                \
    X(GraphUpload, 11010)                              \
    X(GraphExecDestroy, 10000)                         \
    X(GraphExecKernelNodeSetParams, 12000)             \
    X(GraphLaunch, 10000)                              \
    X(MemcpyAsync, 4000)                               \
    X(MemsetD8Async, 3020)                             \
    X(MemPoolCreate, 11020)                            \
    X(MemPoolDestroy, 11020)                           \
    X(MemPoolSetAttribute, 11020)                      \
    X(MemAllocFromPoolAsync, 11020)                    \
    X(MemFreeAsync, 11020)                             \
    X(ModuleLoadDataEx, 2010)                          \
    X(ModuleUnload, 2000)                              \
    X(ModuleGetFunction, 2000)                         \
    X(ModuleGetGlobal, 3020)                           \
    X(ModuleGetFunctionCount, 12040)                   \
    X(ModuleEnumerateFunctions, 12040)                 \
    X(FuncLoad, 12040)                                 \
    X(FuncGetName, 12030)                              \
    X(FuncGetAttribute, 2020)                          \
    X(FuncSetAttribute, 9000)                          \
    X(FuncGetParamInfo, 12040)                         \
    X(MemHostRegister, 6050)                           \
    X(MemHostUnregister, 4000)                         \
    X(MemHostGetDevicePointer, 3020)                   \
    X(MemAddressReserve, 10020)                        \
    X(MemAddressFree, 10020)                           \
    X(MemCreate, 10020)                                \
    X(MemRelease, 10020)                               \
    X(MemExportToShareableHandle, 10020)               \
    X(MemImportFromShareableHandle, 10020)             \
    X(MemMap, 10020)                                   \
    X(MemUnmap, 10020)                                 \
    X(MemSetAccess, 10020)

struct driver {
#define DECLARE(name, version) PFN_cu##name##_v##version name;
    DRIVER_FUNCTIONS(DECLARE)
#undef DECLARE
};

/* On failure, says why in `detail`. The library stays loaded for good, as the driver requires. */
CUresult driver_load(struct driver *driver, char *detail, size_t detail_size);

#endif
