#include "support/skip.h"

#include <doctest/doctest.h>

#include <iostream>
#include <optional>
#include <string>

namespace kiln::test {
namespace {

std::optional<std::string> skip_reason;

/// doctest can skip a case only before it starts, so this takes the others out of its count of passes.
/// scripts/lib/summary.py reads the lines that it prints.
class SkipListener final : public doctest::IReporter {
 public:
  explicit SkipListener(const doctest::ContextOptions& options) : options_(options) {}

  void test_case_start(const doctest::TestCaseData& test) override {
    name_ = test.m_name;
    skip_reason.reset();
  }
  void test_case_end(const doctest::CurrentTestCaseStats& stats) override {
    if (!skip_reason || stats.failure_flags != 0) return;
    ++skipped_;
    if (!options_.minimal) std::cout << name_ << " ... skipped '" << *skip_reason << "'" << std::endl;
  }
  // Listeners hear this before the reporter that prints the totals.
  void test_run_end(const doctest::TestRunStats& stats) override {
    const_cast<doctest::TestRunStats&>(stats).numTestCasesPassingFilters -= skipped_;
  }

  void report_query(const doctest::QueryData&) override {}
  void test_run_start() override {}
  void test_case_reenter(const doctest::TestCaseData&) override {}
  void test_case_exception(const doctest::TestCaseException&) override {}
  void subcase_start(const doctest::SubcaseSignature&) override {}
  void subcase_end() override {}
  void log_assert(const doctest::AssertData&) override {}
  void log_message(const doctest::MessageData&) override {}
  void test_case_skipped(const doctest::TestCaseData&) override {}

 private:
  const doctest::ContextOptions& options_;
  const char* name_ = "";
  unsigned skipped_ = 0;
};

DOCTEST_REGISTER_LISTENER("skips", 1, SkipListener);

}  // namespace

void skip(std::string_view reason) { skip_reason = reason; }

}  // namespace kiln::test
