#include "omissions.h"

#include <fmt/core.h>

#include "binding.h"

namespace kiln::repl {
namespace {

struct Omission {
  /// As they follow `torch.` or a tensor. Each covers what is below it, and a final `*` matches any ending.
  std::string_view names;
  std::string_view reason;
};

constexpr Omission omissions[] = {
    {"linalg inverse pinverse det logdet slogdet svd svd_lowrank pca_lowrank qr geqrf orgqr ormqr lu lu_* "
     "eig symeig "
     "lobpcg cholesky* solve triangular_solve lstsq matrix_exp matrix_power matrix_rank",
     "kiln has no linear algebra beyond products and norms"},
    {"fft stft istft", "kiln has no FFT"},
    {"autograd.functional.hessian autograd.functional.hvp autograd.functional.vhp autograd.gradgradcheck "
     "func.hessian",
     "kiln has no second derivatives"},
    {"autograd.functional autograd.forward_ad func vmap",
     "kiln has no function transforms and no second derivatives; use backward or torch.autograd.grad"},
    {"serialization hub package", "kiln reads and writes no pickles; use .safetensors, .npz or .npy files"},
    {"complex* cfloat cdouble chalf polar imag real angle conj conj_physical view_as_complex view_as_real",
     "kiln has no complex numbers"},
    {"sparse* to_sparse* to_dense coalesce optim.SparseAdam", "kiln has no sparse tensors"},
    {"numpy from_numpy",
     "there is no NumPy here; use tolist(), or exchange .npy files with torch.save and torch.load"},
    {"compile compiler jit fx _dynamo onnx export.export Module.compile",
     "kiln does not compile Python; kiln.fuse and kiln.Graph join operations, and torch.export.load runs a "
     "model that PyTorch exported"},
    {"utils.data.Dataset utils.data.IterableDataset",
     "the REPL has no classes; use TensorDataset, or a list of samples"},
    {"optim.Adadelta optim.Adafactor optim.Adagrad optim.Adamax optim.ASGD optim.LBFGS optim.NAdam "
     "optim.RAdam "
     "optim.Rprop",
     "kiln's optimizers are SGD, Adam, AdamW and RMSprop"},
    {"optim.lr_scheduler.ChainedScheduler optim.lr_scheduler.CosineAnnealingWarmRestarts "
     "optim.lr_scheduler.CyclicLR "
     "optim.lr_scheduler.MultiplicativeLR optim.lr_scheduler.OneCycleLR optim.lr_scheduler.PolynomialLR",
     "write its rates as a LambdaLR"},
    {"set_default_tensor_type",
     "kiln's default dtype is always float32; set_default_device chooses the device"},
    {"backends.cudnn backends.cuda", "kiln's settings for cuDNN and cuBLAS are environment variables"},
};

bool covers(std::string_view name, std::string_view path) {
  if (name.ends_with('*')) return path.starts_with(name.substr(0, name.size() - 1));
  return path.starts_with(name) && (path.size() == name.size() || path[name.size()] == '.');
}

}  // namespace

void refuse_if_left_out(std::string_view path) {
  const bool is_torchs = path.starts_with("torch.") || path.starts_with("Tensor.");
  if (!is_torchs && !path.starts_with("Module.")) return;
  for (const Omission& omission : omissions) {
    for (const std::string_view name : words_of(omission.names)) {
      if (covers(name, is_torchs ? path.substr(path.find('.') + 1) : path))
        throw NameError(fmt::format("{} is left out: {}", path, omission.reason));
    }
  }
}

}  // namespace kiln::repl
