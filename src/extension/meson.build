kiln_sources += files(
  'extension.cpp',
)
