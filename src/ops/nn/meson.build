kiln_sources += files(
  'activations.cpp',
  'attention.cpp',
  'convolution.cpp',
  'dropout.cpp',
  'interpolate.cpp',
  'losses.cpp',
  'normalization.cpp',
  'softmax.cpp',
)
