#pragma once

namespace kiln::backend {

struct Block;

/// Notes that another library may queue work on a GPU's block, on streams that kiln does not know. After its
/// release the block is not reused until the whole GPU has been waited for.
void mark_lent(Block* block);

}  // namespace kiln::backend
