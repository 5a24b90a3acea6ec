// What the card says of itself.
#include "probe.cuh"

PROBE(attributes) {
  const auto show = [](const std::string& name, cudaDeviceAttr attribute) {
    for (const char* skipped : {"Pci", "Numa", "GroupID", "AttrReserved9", "AttrReserved1"}) {
      if (name.find(skipped) != std::string::npos) return;
    }
    if (attribute == cudaDevAttrMax) return;
    int value;
    const cudaError_t error = cudaDeviceGetAttribute(&value, attribute, 0);
    error ? see(name, error) : see(name, value);
  };
#define ATTRIBUTE(name) show(#name, name);
#include "attributes.inc"
}

PROBE(properties) {
  cudaDeviceProp card;
  MUST(cudaGetDeviceProperties(&card, 0));
#define FIELD(name) see(#name, card.name)
  FIELD(major), FIELD(minor), FIELD(totalGlobalMem), FIELD(totalConstMem), FIELD(warpSize);
  FIELD(sharedMemPerBlock), FIELD(sharedMemPerBlockOptin), FIELD(sharedMemPerMultiprocessor);
  FIELD(reservedSharedMemPerBlock), FIELD(regsPerBlock), FIELD(regsPerMultiprocessor);
  FIELD(maxThreadsPerBlock), FIELD(maxThreadsPerMultiProcessor), FIELD(maxBlocksPerMultiProcessor);
  FIELD(multiProcessorCount), FIELD(l2CacheSize), FIELD(persistingL2CacheMaxSize);
  FIELD(accessPolicyMaxWindowSize), FIELD(memoryBusWidth), FIELD(asyncEngineCount);
  FIELD(memPitch), FIELD(textureAlignment), FIELD(texturePitchAlignment), FIELD(maxTexture1D);
  FIELD(clusterLaunch), FIELD(cooperativeLaunch), FIELD(ipcEventSupported);
}

PROBE(limits) {
  const auto limit = [](cudaLimit which) {
    size_t value = 0;
    MUST(cudaDeviceGetLimit(&value, which));
    return value;
  };
  SEE(limit(cudaLimitStackSize));
  SEE(limit(cudaLimitPrintfFifoSize));
  SEE(limit(cudaLimitMallocHeapSize));
  SEE(limit(cudaLimitDevRuntimePendingLaunchCount));
  SEE(limit(cudaLimitMaxL2FetchGranularity));
  SEE(limit(cudaLimitPersistingL2CacheSize));
  int least, greatest;
  MUST(cudaDeviceGetStreamPriorityRange(&least, &greatest));
  see("stream priorities", std::vector{least, greatest});
  unsigned flags;
  MUST(cudaGetDeviceFlags(&flags));
  see("device flags", flags);
}
