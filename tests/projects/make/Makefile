# Machine code only, no line information, and the static runtime: all that a check cannot use.
CUDA_PATH ?= /usr/local/cuda
NVCC := $(CUDA_PATH)/bin/nvcc -O2 -gencode arch=compute_80,code=sm_80

app: main.o scale.o twice.o linked.o
	$(CXX) -o $@ $^ -L$(CUDA_PATH)/lib64 -lcudart_static -ldl -lrt -lpthread

linked.o: scale.o twice.o
	$(NVCC) -dlink -o $@ $^

%.o: %.cu
	$(NVCC) -dc -o $@ $<

main.o: CPPFLAGS += -I$(CUDA_PATH)/include
