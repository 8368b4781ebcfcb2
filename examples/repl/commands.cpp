#include "commands.h"

#include <fmt/core.h>

#include <algorithm>
#include <chrono>

#include "classes.h"
#include "errors.h"
#include "kiln/autograd.h"
#include "kiln/error.h"
#include "kiln/inspect.h"
#include "kiln/memory.h"
#include "kiln/schedule.h"
#include "lexer.h"
#include "library.h"
#include "rehearsal.h"

namespace kiln::repl {
namespace {

using Statements = std::vector<NodePtr>;

std::string duration_text(double seconds) {
  if (seconds < 1e-6) return fmt::format("{:.0f} ns", seconds * 1e9);
  if (seconds < 1e-3) return fmt::format("{:.2f} us", seconds * 1e6);
  return seconds < 1 ? fmt::format("{:.2f} ms", seconds * 1e3) : fmt::format("{:.2f} s", seconds);
}

std::vector<LaunchRecord> trace_launches(Interpreter& interpreter, const Statements& statements) {
  Rehearsal rehearsal(interpreter, statements);
  const LaunchTrace trace;
  rehearsal.run();
  rehearsal.wait();
  return trace.records();
}

std::string explain_launch(const LaunchRecord& launch) {
  std::string text = fmt::format("{} on {}\n", launch.recipe, to_string(launch.device));
  text += fmt::format("  shape   {}, merged {}\n", to_string(launch.shape), to_string(launch.merged_shape));
  for (const OperandRecord& operand : launch.operands) {
    text += fmt::format("  {:7} {} {}, strides {}, merged {}\n", operand.is_output ? "output" : "input",
                        to_string(operand.dtype), to_string(operand.shape), to_string(operand.strides),
                        to_string(operand.merged_strides));
  }
  const std::string_view name = to_string(launch.shape_class);
  text += launch.reason.starts_with(name) ? fmt::format("  class   {}\n", launch.reason)
                                          : fmt::format("  class   {}: {}\n", name, launch.reason);
  if (!launch.launched) return text;
  text += fmt::format("  variant {}\n  kernel  {}, origin: {}", launch.variant, launch.hash,
                      to_string(launch.origin));
  if (launch.compile_seconds > 0)
    return text + ", compile time: " + duration_text(launch.compile_seconds) + "\n";
  return text + ", compile time: none in this process\n";
}

struct Explanation {
  std::string launches;
  std::string schedules;
  bool has_tracked_model;
};

Explanation explain_run(Interpreter& interpreter, const Statements& statements) {
  Rehearsal rehearsal(interpreter, statements);
  const LaunchTrace launches;
  const ScheduleTrace schedules;
  rehearsal.run();
  rehearsal.wait();
  Explanation explanation{{}, {}, rehearsal.has_tracked_model()};
  for (const LaunchRecord& launch : launches.records()) explanation.launches += explain_launch(launch);
  for (const ScheduleReport& report : schedules.reports()) explanation.schedules += to_string(report);
  return explanation;
}

std::string schedules_without_gradients(Interpreter& interpreter, const Statements& statements) {
  const NoGradGuard no_grad;
  try {
    return explain_run(interpreter, statements).schedules;
  } catch (const Error&) {
    // The line calls backward.
    return {};
  }
}

std::string explain(Interpreter& interpreter, const Statements& statements) {
  const Explanation explanation = explain_run(interpreter, statements);
  std::string text = explanation.launches + explanation.schedules;
  if (explanation.has_tracked_model && explanation.schedules.empty()) {
    text += "The model ran eagerly. It makes a schedule only after torch.set_grad_enabled(False).\n" +
            schedules_without_gradients(interpreter, statements);
  }
  return text.empty()
             ? "no kernel: this is a view, a copy of bytes, a vendor library's work, or no tensor operation\n"
             : text;
}

/// The code of each distinct kernel, in the order of first use.
std::string kernel_code(Interpreter& interpreter, const Statements& statements,
                        std::string (*code_of)(const LaunchRecord&)) {
  std::string text;
  std::vector<std::string> seen;
  for (const LaunchRecord& launch : trace_launches(interpreter, statements)) {
    if (!launch.launched) {
      text += fmt::format("// {}: {}\n", launch.recipe, launch.reason);
    } else if (std::find(seen.begin(), seen.end(), launch.hash) == seen.end()) {
      seen.push_back(launch.hash);
      text += code_of(launch) + "\n";
    }
  }
  return text.empty() ? "// no kernel\n" : text;
}

/// The GPU's own where there is one.
std::string architecture_of(Device device) {
  const std::string description = describe(device);
  const std::size_t start = description.rfind("sm_");
  if (start == std::string::npos) return "sm_90";
  return description.substr(start, description.find(')', start) - start);
}

std::string cuda_source(Interpreter& interpreter, const Statements& statements) {
  return kernel_code(interpreter, statements,
                     [](const LaunchRecord& launch) { return launch.source(DeviceType::cuda); });
}

std::string cpu_source(Interpreter& interpreter, const Statements& statements) {
  return kernel_code(interpreter, statements,
                     [](const LaunchRecord& launch) { return launch.source(DeviceType::cpu); });
}

std::string ptx(Interpreter& interpreter, const Statements& statements) {
  return kernel_code(interpreter, statements,
                     [](const LaunchRecord& launch) { return launch.ptx(architecture_of(launch.device)); });
}

double seconds_for(Rehearsal& rehearsal, int runs) {
  const auto start = std::chrono::steady_clock::now();
  for (int i = 0; i < runs; ++i) rehearsal.run();
  rehearsal.wait();
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

std::string time(Interpreter& interpreter, const Statements& statements) {
  constexpr double batch_seconds = 0.02;
  constexpr double enough_seconds = 2;
  constexpr std::size_t most_batches = 7;
  Rehearsal rehearsal(interpreter, statements);
  const double first = seconds_for(rehearsal, 1);

  int runs = 1;
  double spent = seconds_for(rehearsal, runs);
  while (spent < batch_seconds) spent = seconds_for(rehearsal, runs *= 2);
  std::vector<double> batches = {spent};
  while (batches.size() < most_batches && spent < enough_seconds) {
    batches.push_back(seconds_for(rehearsal, runs));
    spent += batches.back();
  }
  std::sort(batches.begin(), batches.end());
  return fmt::format("{} per run (median of {} batches of {}; best {}; first run {})\n",
                     duration_text(batches[batches.size() / 2] / runs), batches.size(), runs,
                     duration_text(batches[0] / runs), duration_text(first));
}

std::string stats(Interpreter& /*interpreter*/, const Statements& /*statements*/) {
  const KernelStats kernels = kernel_stats();
  std::string text = fmt::format("device    {}\nlaunches  {}", describe(default_device()), kernels.launches);
  if (kernels.general_fallbacks > 0)
    text += fmt::format(", {} on a bundle's general variant", kernels.general_fallbacks);
  text += fmt::format("\nkernels   {} compiled in {:.2f} s, {} from disk, {} from bundles\n",
                      kernels.compiled, kernels.compile_seconds, kernels.from_disk, kernels.from_bundle);
  const MemoryStats memory = memory_stats();
  return text + fmt::format("memory    {} bytes in tensors, {} at the peak, {} reserved\n",
                            memory.allocated_bytes, memory.peak_allocated_bytes, memory.reserved_bytes);
}

std::string help(Interpreter& interpreter, const Statements& statements);

struct Command {
  std::string_view name;
  /// In square brackets if it may be left out.
  std::string_view argument;
  std::string_view description;
  std::string (*run)(Interpreter&, const Statements&);
};

constexpr Command commands[] = {
    {":explain", "EXPR", "shapes, strides, classes and kernels; what a model's or a graph's schedule joins",
     explain},
    {":source", "EXPR", "the CUDA source of its kernels", cuda_source},
    {":ptx", "EXPR", "their PTX; needs NVRTC, but no GPU", ptx},
    {":cpp", "EXPR", "their C++ source for the CPU", cpu_source},
    {":time", "EXPR", "the time of one run, once its kernels are compiled", time},
    {":stats", "", "launches, where kernels came from, and memory", stats},
    {":help", "[EXPR]", "this list, a function's arguments, or the names in a module or a value", help},
};

std::string names_in_lines(const std::vector<std::string>& names) {
  constexpr std::size_t width = 100;
  std::string text;
  std::size_t line_start = 0;
  for (const std::string& name : names) {
    if (text.size() - line_start + name.size() > width) {
      text.back() = '\n';
      line_start = text.size();
    }
    text += name + " ";
  }
  if (!text.empty()) text.back() = '\n';
  return text;
}

std::string help(Interpreter& interpreter, const Statements& statements) {
  if (!statements.empty()) {
    const Value subject = Rehearsal(interpreter, statements).run();
    if (subject.is(Type::function) && !is_class(subject)) return describe_function(subject.text()) + "\n";
    return summary(subject) + "\n" + names_in_lines(attribute_names(subject));
  }
  std::string text =
      "Type Python, as for PyTorch but without def and class. kiln, torch and F are bound.\n\n";
  for (const Command& command : commands) {
    text += fmt::format("  {:15} {}\n", fmt::format("{} {}", command.name, command.argument),
                        command.description);
  }
  return text +
         "\nCommands change no variable. Tab completes, Ctrl-C stops, and Ctrl-D or exit() "
         "leaves.\n";
}

}  // namespace

std::string run_command(Interpreter& interpreter, std::string_view line) {
  const std::size_t start = line.find(':');
  const std::size_t end = word_end(line, start + 1);
  const std::string_view name = line.substr(start, end - start);
  for (const Command& command : commands) {
    if (command.name != name) continue;
    const Statements statements = parse(line, end);
    if (statements.empty() && command.argument == "EXPR") throw SyntaxError("expected an expression", end);
    if (!statements.empty() && command.argument.empty())
      throw SyntaxError("expected nothing more", statements[0]->offset);
    return command.run(interpreter, statements);
  }
  throw NameError(fmt::format("no command '{}'; :help lists them", name));
}

std::vector<std::string> command_names() {
  std::vector<std::string> names;
  for (const Command& command : commands) names.emplace_back(command.name);
  return names;
}

}  // namespace kiln::repl
