from cuda_calls import unsupported

unsupported()
raise RuntimeError("the launch failed")
