// codegen.py writes a STUB for every function of a library. They are weak, so a real one wins.
#pragma once

// Reports that `function` needs a real GPU, and returns the library's status for that.
__attribute__((visibility("hidden"))) int FailAsUnsupported(const char* function);

#define STUB(function) \
  extern "C" __attribute__((weak)) int function() { return FailAsUnsupported(#function); }
