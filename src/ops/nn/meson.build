kiln_sources += files(
  'activations.cpp',
  'attention.cpp',
  'batch_norm.cpp',
  'convolution.cpp',
  'dropout.cpp',
  'interpolate.cpp',
  'losses.cpp',
  'normalization.cpp',
  'pooling.cpp',
  'softmax.cpp',
)
