kiln_sources += files(
  'attention_work.cpp',
  'call_record.cpp',
  'composition.cpp',
  'convolution_work.cpp',
  'epilogue.cpp',
  'image_work.cpp',
  'joined.cpp',
  'product_work.cpp',
  'recording.cpp',
  'rows_work.cpp',
  'traits.cpp',
  '../warm/side_by_side.cpp',
)
