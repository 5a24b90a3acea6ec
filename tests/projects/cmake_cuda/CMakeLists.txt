cmake_minimum_required(VERSION 3.20)
project(kernels LANGUAGES CXX CUDA)

add_library(_ops MODULE scale.cu)
set_target_properties(_ops PROPERTIES PREFIX "")
install(TARGETS _ops DESTINATION kernels)
