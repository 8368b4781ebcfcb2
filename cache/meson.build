kiln_sources += files('disk_cache.cpp', 'file.cpp', 'key.cpp')
