kiln_sources += files(
  'activations.cpp',
  'activations_piecewise.cpp',
  'attention.cpp',
  'batch_norm.cpp',
  'convolution.cpp',
  'dropout.cpp',
  'interpolate.cpp',
  'losses.cpp',
  'losses_pointwise.cpp',
  'normalization.cpp',
  'pooling.cpp',
  'softmax.cpp',
)
