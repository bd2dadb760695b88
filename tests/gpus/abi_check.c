/* Compares gpus/abi.h with the toolkit's headers. It only has to compile. */
#include <cuda.h>
#include <cuda_runtime_api.h>

#include "../../gpus/abi.h"

#define SAME(ours, theirs) _Static_assert((long)(ours) == (long)(theirs), #ours " is " #theirs)
#define PROPERTY(field) offsetof(struct cudaDeviceProp, field)

SAME(PROPERTY_UUID, PROPERTY(uuid));
SAME(PROPERTY_MEMORY, PROPERTY(totalGlobalMem));
#if CUDART_VERSION >= 13000
SAME(PROPERTY_13_MULTIPROCESSORS, PROPERTY(multiProcessorCount));
SAME(PROPERTY_13_PCI, PROPERTY(pciBusID));
SAME(CU_PEER_PARTIAL_ATOMICS, CU_DEVICE_P2P_ATTRIBUTE_ONLY_PARTIAL_NATIVE_ATOMIC_SUPPORTED);
SAME(CU_DEVICE_FABRIC_HANDLES, CU_DEVICE_ATTRIBUTE_HANDLE_TYPE_FABRIC_SUPPORTED);
SAME(CU_DEVICE_MULTICAST, CU_DEVICE_ATTRIBUTE_MULTICAST_SUPPORTED);
SAME(CU_CONTEXT_FLAGS, CU_CTX_FLAGS_MASK);
#else
SAME(PROPERTY_12_MULTIPROCESSORS, PROPERTY(multiProcessorCount));
SAME(PROPERTY_12_PCI, PROPERTY(pciBusID));
#endif
SAME(PROPERTY(pciBusID) + 2 * sizeof(int), PROPERTY(pciDomainID));

SAME(sizeof(cu_location), sizeof(CUmemLocation));
SAME(sizeof(cu_pool_properties), sizeof(CUmemPoolProps));
SAME(sizeof(cu_pool_properties), sizeof(struct cudaMemPoolProps));
SAME(offsetof(cu_pool_properties, location), offsetof(struct cudaMemPoolProps, location));
SAME(offsetof(cuda_pointer_start, device), offsetof(struct cudaPointerAttributes, device));
SAME(offsetof(cuda_launch_start, stream), offsetof(cudaLaunchConfig_t, stream));
SAME(sizeof(cuda_peer_copy_3d), sizeof(struct cudaMemcpy3DPeerParms));
SAME(offsetof(cuda_peer_copy_3d, source_device), offsetof(struct cudaMemcpy3DPeerParms, srcDevice));
SAME(offsetof(cuda_peer_copy_3d, target_device), offsetof(struct cudaMemcpy3DPeerParms, dstDevice));

SAME(CU_ERR_INVALID_DEVICE, cudaErrorInvalidDevice);
SAME(CU_ERR_INVALID_CONTEXT, CUDA_ERROR_INVALID_CONTEXT);
SAME(CU_ERR_INVALID_HANDLE, cudaErrorInvalidResourceHandle);
SAME(CU_ERR_NO_PEER_ACCESS, cudaErrorPeerAccessUnsupported);
SAME(CU_ERR_NOT_FOUND, CUDA_ERROR_NOT_FOUND);
SAME(CU_ERR_PEER_ALREADY_ENABLED, cudaErrorPeerAccessAlreadyEnabled);
SAME(CU_ERR_PEER_NOT_ENABLED, cudaErrorPeerAccessNotEnabled);
SAME(CU_DEVICE_PCI_BUS, cudaDevAttrPciBusId);
SAME(CU_DEVICE_PCI_SLOT, cudaDevAttrPciDeviceId);
SAME(CU_DEVICE_PCI_DOMAIN, cudaDevAttrPciDomainId);
SAME(CU_PEER_RANK, cudaDevP2PAttrPerformanceRank);
SAME(CU_ACCESS_READ, cudaMemAccessFlagsProtRead);
SAME(CU_CONTEXT_MAPS_HOST, cudaDeviceMapHost);
