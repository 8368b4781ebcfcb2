#include "ptx/execute.h"

#include <algorithm>

#include "poison.h"
#include "ptx/warp.h"
#include "violation.h"

namespace sim {
namespace {

/// The lanes of a warp that are about to run the same basic block.
struct Group {
  int block;
  LaneMask lanes;
};

constexpr int no_barrier = -1;

/// Schedules the lanes of one warp. The group that is least far along runs first, which brings the arms of a
/// branch together again at their join.
class WarpRunner {
 public:
  Warp warp;

  void start(LaneMask lanes) {
    warp.live = lanes;
    warp.pending_copies.clear();
    groups_.clear();
    groups_.push_back({0, lanes});
  }

  /// Runs until every lane has left the kernel or all wait at one barrier, whose basic block is returned.
  int run(const Program& program) {
    int barrier = no_barrier;
    LaneMask waiting = 0;
    while (!groups_.empty()) {
      const Group group = take_group(program);
      const BasicBlock& block = program.blocks[static_cast<size_t>(group.block)];
      warp.active = group.lanes;
      for (const Instruction& instruction : block.instructions) {
        line_ = instruction.line;
        instruction.run(warp, instruction);
      }
      line_ = block.line;
      if (block.end != BasicBlock::End::barrier) {
        leave(block);
        continue;
      }
      if (waiting != 0 && barrier != group.block) {
        refuse(CUDA_ERROR_LAUNCH_FAILED, "the lanes of a warp wait at different barriers");
      }
      barrier = group.block;
      waiting |= group.lanes;
    }
    if (waiting != 0) add(program.blocks[static_cast<size_t>(barrier)].successors[0], waiting);
    return barrier;
  }

  int line() const { return line_; }

 private:
  void add(int block, LaneMask lanes) {
    if (lanes == 0) return;
    auto place = groups_.end();
    while (place != groups_.begin() && (place - 1)->block < block) --place;
    if (place != groups_.begin() && (place - 1)->block == block) {
      (place - 1)->lanes |= lanes;
    } else {
      groups_.insert(place, {block, lanes});
    }
  }

  bool members_arrived(const BasicBlock& block, LaneMask lanes) {
    if (!block.members) return true;
    const uint32_t* members = warp.lanes<uint32_t>(*block.members);
    LaneMask needed = 0;
    line_ = block.line;
    for_each_lane(lanes, [&](int lane) {
      if ((members[lane] >> lane & 1) == 0) {
        refuse(CUDA_ERROR_LAUNCH_FAILED, "lane {} is not in its own member mask {:#x}", lane, members[lane]);
      }
      needed |= members[lane];
    });
    return (needed & warp.live & ~lanes) == 0;
  }

  Group take_group(const Program& program) {
    for (auto group = groups_.end(); group != groups_.begin();) {
      --group;
      if (!members_arrived(program.blocks[static_cast<size_t>(group->block)], group->lanes)) continue;
      const Group taken = *group;
      groups_.erase(group);
      return taken;
    }
    refuse(CUDA_ERROR_LAUNCH_FAILED,
           "a shuffle, vote or warp barrier is not reached by all lanes of its mask");
  }

  void leave(const BasicBlock& block) {
    if (block.end == BasicBlock::End::jump) {
      add(block.successors[0], warp.active);
    } else if (block.end == BasicBlock::End::branch) {
      const LaneMask taken = warp.lanes_where(block.selector);
      add(block.successors[1], taken);
      add(block.successors[0], warp.active & ~taken);
    } else if (block.end == BasicBlock::End::table) {
      for_each_lane(warp.active, [&](int lane) {
        const uint32_t index = warp.lanes<uint32_t>(block.selector)[lane];
        if (index >= block.successors.size()) refuse(CUDA_ERROR_INVALID_PC, "no branch target {}", index);
        add(block.successors[index], LaneMask{1} << lane);
      });
    } else {
      warp.live &= ~warp.active;
    }
  }

  std::vector<Group> groups_;  // latest block first
  int line_ = 0;
};

class Grid {
 public:
  Grid(const Program& program, const Launch& launch, GlobalMemory& memory)
      : program_(program), launch_(launch) {
    block_.global = &memory;
    block_.threads = launch.block[0] * launch.block[1] * launch.block[2];
    warp_count_ = (block_.threads + warp_size - 1) / warp_size;
    number_threads();
    // Without a barrier each warp runs to its end, so one frame serves them all and stays in the cache.
    runners_.resize(program.has_barrier ? warp_count_ : 1);
    lay_out_memory();
  }

  void run() {
    try {
      for (index_[2] = 0; index_[2] < launch_.grid[2]; ++index_[2]) {
        for (index_[1] = 0; index_[1] < launch_.grid[1]; ++index_[1]) {
          for (index_[0] = 0; index_[0] < launch_.grid[0]; ++index_[0]) run_block();
        }
      }
    } catch (const Violation& violation) {
      refuse(violation.code, "{} (kernel {}, block [{}, {}, {}], warp {}, PTX line {})", violation.what(),
             program_.name, index_[0], index_[1], index_[2], current_warp_, runner(current_warp_).line());
    }
  }

 private:
  WarpRunner& runner(uint32_t warp) { return runners_[program_.has_barrier ? warp : 0]; }

  void number_threads() {
    for (auto& axis : thread_index_) axis.resize(size_t{warp_count_} * warp_size);
    size_t thread = 0;
    for (uint32_t z = 0; z < launch_.block[2]; ++z) {
      for (uint32_t y = 0; y < launch_.block[1]; ++y) {
        for (uint32_t x = 0; x < launch_.block[0]; ++x, ++thread) {
          thread_index_[0][thread] = x;
          thread_index_[1][thread] = y;
          thread_index_[2][thread] = z;
        }
      }
    }
  }

  void lay_out_memory() {
    struct alignas(64) CacheLine {
      std::array<std::byte, 64> bytes;
    };
    // Kept between launches, which the driver runs one at a time, and until after the last static destructor.
    static auto& arena = *new std::vector<CacheLine>;
    const size_t shared_bytes = program_.shared_bytes + launch_.dynamic_shared_bytes;
    const size_t warp_bytes = program_.frame_bytes + round_up(program_.local_bytes * warp_size, 64);
    arena.resize(std::max(arena.size(), (runners_.size() * warp_bytes + round_up(shared_bytes, 64)) / 64));
    auto* next = reinterpret_cast<std::byte*>(arena.data());
    for (WarpRunner& runner : runners_) {
      Warp& warp = runner.warp;
      warp.block = &block_;
      warp.frame = next;
      warp.local = {0, program_.local_bytes, next + program_.frame_bytes};
      next += warp_bytes;
      for (const Program::Constant& constant : program_.constants) {
        if (constant.wide) std::fill_n(warp.lanes<uint64_t>(constant.slot), warp_size, constant.bits);
        if (!constant.wide) std::fill_n(warp.lanes<uint32_t>(constant.slot), warp_size, constant.bits);
      }
    }
    shared_written_.resize(shared_bytes);
    block_.shared = {.size = shared_bytes, .host = next, .written = shared_written_.data()};
    block_.races = RaceDetector(shared_bytes);
    block_.parameters = {0, launch_.parameters.size(), const_cast<std::byte*>(launch_.parameters.data()),
                         false};
  }

  void load_special(const Program::SpecialRegister& special, uint32_t warp, uint32_t* lanes) const {
    const auto fill = [&](uint32_t value) { std::fill_n(lanes, warp_size, value); };
    switch (special.which) {
      case Special::tid:
        std::copy_n(&thread_index_[special.axis][size_t{warp} * warp_size], warp_size, lanes);
        return;
      case Special::ntid:
        return fill(launch_.block[special.axis]);
      case Special::ctaid:
        return fill(index_[special.axis]);
      case Special::nctaid:
        return fill(launch_.grid[special.axis]);
      case Special::warpid:
        return fill(warp);
      case Special::dynamic_smem_size:
        return fill(launch_.dynamic_shared_bytes);
      case Special::laneid:
      case Special::lanemask_lt:
        for (uint32_t lane = 0; lane < warp_size; ++lane) {
          lanes[lane] = special.which == Special::laneid ? lane : (1U << lane) - 1;
        }
    }
  }

  void start_warp(uint32_t index) {
    Warp& warp = runner(index).warp;
    warp.index = index;
    for (const auto& special : program_.specials)
      load_special(special, index, warp.lanes<uint32_t>(special.slot));
    poison(warp.local.host, warp.local.size * warp_size);
    const uint32_t threads = block_.threads - index * warp_size;
    runner(index).start(threads >= warp_size ? ~LaneMask{0} : (LaneMask{1} << threads) - 1);
  }

  void run_block() {
    poison(block_.shared.host, block_.shared.size);
    std::fill(shared_written_.begin(), shared_written_.end(), 0);
    for (bool first = true; run_to_barrier(first); first = false) {
      block_.votes_counted = std::exchange(block_.votes_cast, 0);
    }
    descending_ = !descending_;
  }

  /// Returns false when the block has ended instead.
  bool run_to_barrier(bool first) {
    block_.races.pass_barrier();
    int barrier = no_barrier;
    uint32_t arrived = 0;
    for (uint32_t turn = 0; turn < warp_count_; ++turn) {
      current_warp_ = descending_ ? warp_count_ - 1 - turn : turn;
      if (first) start_warp(current_warp_);
      const int reached = runner(current_warp_).run(program_);
      if (reached == no_barrier || (barrier != no_barrier && reached != barrier)) continue;
      barrier = reached;
      arrived += static_cast<uint32_t>(std::popcount(runner(current_warp_).warp.live));
    }
    if (barrier != no_barrier && arrived != block_.threads) {
      refuse(CUDA_ERROR_LAUNCH_FAILED, "only {} of {} threads reach the barrier in PTX line {}", arrived,
             block_.threads, program_.blocks[static_cast<size_t>(barrier)].line);
    }
    return barrier != no_barrier;
  }

  const Program& program_;
  const Launch& launch_;
  ThreadBlock block_;
  std::vector<uint8_t> shared_written_;
  std::vector<WarpRunner> runners_;
  std::array<std::vector<uint32_t>, 3> thread_index_;
  std::array<uint32_t, 3> index_{};
  uint32_t warp_count_ = 0;
  uint32_t current_warp_ = 0;
  bool descending_ =
      false;  // Blocks alternate the order of their warps, so a missing barrier shows either way.
};

template <class T>
void blend(T* __restrict out, const T* __restrict computed, LaneMask mask) {
  for (uint32_t lane = 0; lane < warp_size; ++lane) {
    const T keep = T{0} - (mask >> lane & 1);
    out[lane] = (computed[lane] & keep) | (out[lane] & ~keep);
  }
}

}  // namespace

LaneMask Warp::lanes_where(Slot predicate) const {
  const uint32_t* values = lanes<uint32_t>(predicate);
  LaneMask mask = 0;
  for (uint32_t lane = 0; lane < warp_size; ++lane) mask |= values[lane] >> 31 << lane;
  return mask & active;
}

void Warp::keep_active_lanes(Slot slot, bool wide) const {
  if (wide) return blend(lanes<uint64_t>(slot), lanes<uint64_t>(scratch_slot), active);
  blend(lanes<uint32_t>(slot), lanes<uint32_t>(scratch_slot), active);
}

void execute(const Program& program, const Launch& launch, GlobalMemory& memory) {
  Grid(program, launch, memory).run();
}

}  // namespace sim
