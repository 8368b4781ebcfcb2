// A tour of kiln: one operation in each of the four shape classes, the kernel that each gets, and the cache.

#include <kiln/kiln.h>

#include <iostream>
#include <sstream>
#include <string>

#include "common/choose_device.h"

namespace {

using kiln::Tensor;

constexpr const char* usage =
    "usage: tour\nShows the four shape classes and their kernels. KILN_DEVICE chooses the device.\n";

struct Stop {
  const char* title;
  const char* code;
  Tensor (*run)();
};

const Stop stops[] = {
    {"Empty: there is nothing to write, so nothing is compiled or launched",
     "zeros({0, 6}).slice(1, 2) *= tensor({320, 240, 320, 240})",
     [] {
       return kiln::zeros({0, 6}).slice(1, 2) *= kiln::tensor({320, 240, 320, 240});
     }},
    {"Scalar: one element needs no loop and no index arithmetic", "zeros({}).fill_(1)",
     [] { return kiln::zeros({}).fill_(1); }},
    {"Contiguous: the dimensions merge into one flat, vectorised run",
     "tensor({{1., 2., 3.}, {4., 5., 6.}}) * 2.5",
     [] {
       return kiln::tensor({{1., 2., 3.}, {4., 5., 6.}}) * 2.5;
     }},
    {"Strided: the rest, here a row that is broadcast",
     "tensor({{1., 2., 3.}, {4., 5., 6.}}) + tensor({10., 20., 30.})",
     [] {
       return kiln::tensor({{1., 2., 3.}, {4., 5., 6.}}) + kiln::tensor({10., 20., 30.});
     }},
};

void print_source(const std::string& source) {
  std::istringstream lines(source);
  for (std::string line; std::getline(lines, line);) std::cout << "    | " << line << '\n';
}

void show(const Stop& stop) {
  std::cout << "\n== " << stop.title << "\n\n" << stop.code << '\n';
  const kiln::LaunchTrace trace;
  const Tensor result = stop.run();
  // The launches before the last one made the operands.
  const kiln::LaunchRecord launch = trace.records().back();
  std::cout << result << "\n\n  " << launch.recipe << " over " << launch.shape << ", merged to "
            << launch.merged_shape << "\n  " << launch.reason << '\n';
  if (!launch.launched) return;
  std::cout << "  kernel " << launch.hash << ", origin: " << to_string(launch.origin) << "\n\n";
  print_source(launch.source(launch.device.type()));
}

void report(const char* label, const kiln::KernelStats& before, const kiln::KernelStats& after) {
  std::cout << label << after.launches - before.launches << " launches, " << after.compiled - before.compiled
            << " kernels compiled, " << after.from_disk - before.from_disk << " read from disk\n";
}

void run() {
  kiln::examples::choose_device();
  const kiln::KernelStats at_start = kiln::kernel_stats();
  for (const Stop& stop : stops) show(stop);

  std::cout << "\n== The cache: a kernel is compiled once, and then found in memory or on disk\n\n";
  const kiln::KernelStats after_first = kiln::kernel_stats();
  report("first run:  ", at_start, after_first);
  for (const Stop& stop : stops) stop.run();
  kiln::synchronize();
  report("second run: ", after_first, kiln::kernel_stats());
  if (after_first.compiled > 0)
    std::cout << "\nStart the tour again, and its first run compiles nothing either.\n";
}

}  // namespace

int main(int argc, char** argv) {
  if (argc > 1) {
    const std::string option = argv[1];
    const bool was_asked = option == "--help" || option == "-h";
    (was_asked ? std::cout : std::cerr) << usage;
    return was_asked ? 0 : 2;
  }
  try {
    run();
  } catch (const std::exception& error) {
    std::cerr << "tour: " << error.what() << '\n';
    return 1;
  }
}
