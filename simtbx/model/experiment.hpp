// An experiment as a job file describes it. docs/cpp.md shows how its parts work together.
#pragma once

#include "simtbx/model/experiment/series.hpp"
#include "simtbx/model/experiment/warnings.hpp"
