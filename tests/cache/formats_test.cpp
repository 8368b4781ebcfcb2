#include <doctest/doctest.h>

#include "jit/bundles.h"
#include "jit/settings.h"
#include "kiln/error.h"
#include "launch/warm/manifest.h"

namespace kiln::test {
namespace {

std::string bundle_for(std::initializer_list<std::string_view> targets,
                       std::string_view release = jit::release()) {
  std::vector<std::string> kernels;
  for (const std::string_view target : targets) {
    kernels.push_back(jit::StoredKernel{"add", "general", target, "symbol", "", "code"}.encode());
  }
  cache::Bundle bundle{release, "the manifest", {}};
  for (const std::string& kernel : kernels)
    bundle.items.push_back({jit::KernelBundle::key_of("add", "general"), kernel});
  return bundle.encode();
}

std::string error_of(std::string_view text) {
  try {
    launch::Manifest().add_text(text, "app.manifest");
  } catch (const Error& error) {
    return error.what();
  }
  return "accepted";
}

}  // namespace

TEST_CASE("a bundle that is cut anywhere, or has any byte changed, is refused") {
  const std::string sound = bundle_for({"sm_90", "x86-64-v3"});
  CHECK(sound == bundle_for({"x86-64-v3", "sm_90"}));
  CHECK(jit::KernelBundle("a", sound).kernels().size() == 2);
  for (std::size_t position = 0; position < sound.size(); ++position) {
    std::string flipped = sound;
    flipped[position] = static_cast<char>(flipped[position] ^ (1 << position % 8));
    REQUIRE_THROWS_AS(jit::KernelBundle("a", flipped), std::runtime_error);
    REQUIRE_THROWS_AS(jit::KernelBundle("a", sound.substr(0, position)), std::runtime_error);
  }
}

TEST_CASE("a machine gets the nearest code that it can run") {
  const jit::KernelBundle bundle(
      "a", bundle_for({"sm_80", "sm_86", "sm_100", "compute_90", "x86-64-v2", "x86-64-v4"}));
  const std::pair<const char*, const char*> cases[] = {
      {"sm_75", ""},           {"sm_80", "sm_80"},         {"sm_89", "sm_86"},
      {"sm_90", "compute_90"}, {"sm_103", "sm_100"},       {"sm_120", "compute_90"},
      {"generic", ""},         {"x86-64-v3", "x86-64-v2"}, {"x86-64-v4", "x86-64-v4"}};
  for (const auto& [machine, expected] : cases) {
    CHECK(bundle.find("add", "general", jit::parse_target(machine)).value_or(jit::StoredKernel{}).target ==
          expected);
  }
  CHECK_FALSE(bundle.find("add", "scalar", jit::parse_target("sm_80")));
}

TEST_CASE("another release's bundle offers its manifest and no code") {
  const jit::KernelBundle bundle("a", bundle_for({"sm_90"}, "0.0.1"));
  CHECK(bundle.contents().manifest == "the manifest");
  CHECK_FALSE(bundle.find("add", "general", jit::parse_target("sm_90")));
}

TEST_CASE("a manifest's line is written as it was read") {
  for (const std::string line : {
           "add(float32, float32) -> float32",
           "lt(float16, number float32) -> bool as float16 @ strided sd rank2 narrow",
           "pad.backward(counter int64, table bfloat16) with 0, -2147483648",
           "zeros() -> int8",
           R"(fuse "a \"b\" \\ @ (c)\n\x00\xc3\xa9 "(uint8) -> uint8, int64)",
       }) {
    CHECK(to_string(launch::parse_manifest_entry(line)) == line);
  }
  CHECK(launch::parse_manifest_entry(R"(k " \n \x09\\"())").text == " \n \t\\");
}

TEST_CASE("a manifest survives CRLF or CR, a byte-order mark, blank lines, repeats and any order") {
  launch::Manifest manifest;
  manifest.add_text(
      "\xEF\xBB\xBFneg(int8) -> int8\r\n\r\n# for the tests\r  abs( int8 )->int8 \r\n# kiln manifest 1\n"
      "neg(int8) -> int8 as int8",
      "a");
  CHECK(manifest.text() == "# kiln manifest 1\n# for the tests\nabs(int8) -> int8\nneg(int8) -> int8\n");
}

TEST_CASE("a bad manifest is refused with the line and what was expected") {
  CHECK(error_of("\nadd(float33)") == "app.manifest:2: expected a dtype, got 'float33)'");
  CHECK(error_of("<<<<<<< HEAD") == "app.manifest:1: expected an operation's name, got '<<<<<<< HEAD'");
  CHECK(error_of("add(int8") == "app.manifest:1: expected ',' or ')', got the end of the line");
  CHECK(error_of("k \"a") == "app.manifest:1: expected a closing quote, got the end of the line");
  CHECK(error_of("k \"\\x4").starts_with("app.manifest:1: expected one of"));
  CHECK(error_of("a() with 1, 2, 3, 4, 5") == "app.manifest:1: expected fewer attributes, got '5'");
  CHECK(error_of("a() with 4294967296") == "app.manifest:1: expected a whole number, got '4294967296'");
  CHECK(error_of("# kiln manifest 2").ends_with("got '2'; use a later kiln"));
}

TEST_CASE("sizes have binary units and cannot overflow") {
  CHECK(jit::parse_size("200K") == 204800);
  CHECK(jit::parse_size("1g") == 1073741824);
  CHECK(jit::parse_size("0") == 0);
  for (const char* bad : {"", "K", "-1", "1.5G", "1 G", "1GG", "9999999999T"})
    CHECK_FALSE(jit::parse_size(bad));
}

}  // namespace kiln::test
