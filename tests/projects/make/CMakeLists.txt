cmake_minimum_required(VERSION 3.24)
project(scale LANGUAGES CXX CUDA)
find_package(CUDAToolkit REQUIRED)
enable_testing()

add_library(kernels STATIC scale.cu twice.cu)
set_target_properties(kernels PROPERTIES
  CUDA_ARCHITECTURES 80-real CUDA_SEPARABLE_COMPILATION ON CUDA_RESOLVE_DEVICE_SYMBOLS ON)
add_library(native OBJECT twice.cu)
set_target_properties(native PROPERTIES CUDA_ARCHITECTURES native)
add_executable(app main.cpp)
target_link_libraries(app kernels CUDA::cudart_static CUDA::cuda_driver)
add_test(NAME app COMMAND app)
