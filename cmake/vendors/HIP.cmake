# AMD's GPUs. Their compiler follows the project's -ffp-contract=off. The other two options are its
# defaults, on which the error bound relies.
set(dlpack_device kDLROCM)
set(kernel_options -fhip-fp32-correctly-rounded-divide-sqrt -fno-gpu-flush-denormals-to-zero)
