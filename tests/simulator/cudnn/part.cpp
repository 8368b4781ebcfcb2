// Stands for each of the files that the real cuDNN is split into. Only its presence matters.
extern "C" int kiln_sim_cudnn_part() { return 0; }
