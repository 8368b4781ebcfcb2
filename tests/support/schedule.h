#pragma once

#include <kiln/schedule.h>

#include <string>
#include <string_view>

namespace kiln::test {

/// The passes that never move a bit. On a GPU `epilogues` can too, where it hands a bias to cuBLASLt.
inline constexpr std::string_view exact_passes =
    "1,-patterns,-folding,-layout,-winograd,-packing,-reductions";

/// Chooses the passes while it lives.
class WithPasses {
 public:
  explicit WithPasses(std::string_view passes) { set_schedule(passes); }
  ~WithPasses() { set_schedule(previous_); }
  WithPasses(const WithPasses&) = delete;
  WithPasses& operator=(const WithPasses&) = delete;

 private:
  std::string previous_ = get_schedule();
};

}  // namespace kiln::test
