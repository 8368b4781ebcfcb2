#pragma once

/// Marks what the shared library exports; everything else is hidden.
#define KILN_API __attribute__((visibility("default")))
