// What every test file reads, compiled once.

#include <algorithm>
#include <cmath>

#include "support/testing.h"
