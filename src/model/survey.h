#pragma once

// Every kernel that a model can need, found from its file alone. See Note [Dry runs].

#include "io/input.h"
#include "kiln/model.h"
#include "launch/warm/notebook.h"

namespace kiln::model {

/// Notes the kernels of loading the model with the options' dtypes, and of calling it on either platform.
/// Throws if there is a node that no dry run gets through.
void survey_model(const io::Input& input, const ModelOptions& options, launch::Notebook& notebook);

}  // namespace kiln::model
