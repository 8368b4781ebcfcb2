kiln_sources += files('engine.cpp', 'graph.cpp')
