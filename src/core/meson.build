kiln_sources += files(
  'capture.cpp',
  'element.cpp',
  'errors.cpp',
  'handle_log.cpp',
  'handles.cpp',
  'layout.cpp',
  'overlap.cpp',
  'promotion.cpp',
  'storage.cpp',
  'tensor_impl.cpp',
  'use_observer.cpp',
  'values.cpp',
)
