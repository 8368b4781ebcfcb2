cache_sources = files('bundle.cpp', 'disk_cache.cpp', 'file.cpp', 'key.cpp')
kiln_sources += cache_sources
