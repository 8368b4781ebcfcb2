if not cuda_headers.found()
  subdir_done()
endif

test_sources += files(
  'attention_counts_test.cpp',
  'cublaslt_test.cpp',
  'devices_test.cpp',
  'host_test.cpp',
  'indexing_traffic_test.cpp',
  'memory_test.cpp',
  'row_traffic_test.cpp',
  'shapes_test.cpp',
  'streams_test.cpp',
  'traffic_test.cpp',
)
test_deps += [cuda_headers, dl_dep]
