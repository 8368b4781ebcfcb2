// Files written out by hand: unusual but valid, damaged, or lying.

#include "support/testing.h"

namespace kiln::test {
namespace {

using namespace std::string_literals;

std::string little_endian(std::uint64_t value, int bytes) {
  return {reinterpret_cast<const char*>(&value), static_cast<std::size_t>(bytes)};
}

std::string npy(const std::string& header, const std::string& data = "", char version = 1) {
  return "\x93NUMPY"s + version + '\0' + little_endian(header.size(), version == 1 ? 2 : 4) + header + data;
}

std::string npy_of(const std::string& type, const std::string& shape, const std::string& data = "") {
  return npy("{'descr': " + type + ", 'fortran_order': False, 'shape': " + shape + "}", data);
}

std::string safetensors(const std::string& header, const std::string& data = "") {
  return little_endian(header.size(), 8) + header + data;
}

std::string entry(const std::string& name, const std::string& shape, const std::string& offsets) {
  return '"' + name + R"(":{"dtype":"U8","shape":)" + shape + R"(,"data_offsets":)" + offsets + "}";
}

Tensor from_npy(const std::string& file) { return load_npy(std::as_bytes(std::span(file))); }
NamedTensors from_safetensors(const std::string& file) {
  return load_safetensors(std::as_bytes(std::span(file)));
}

TEST_CASE("a .npy header may be in any version, order, quoting and byte order") {
  const std::string header = R"( { "shape":(2L,2L,) , "fortran_order":True,"descr":">i2" } )";
  for (const char version : {'\1', '\2', '\3'}) {
    expect_values(from_npy(npy(header, "\0\1\0\2\1\0\xff\xfe"s, version)), {{1, 256}, {2, -2}});
  }
  expect_array(from_npy(npy_of("'|b1'", "(3,)", "\0\1\7"s)), {{3}, bool_, {0, 1, 1}});
}

TEST_CASE("a damaged or lying .npy header is refused before anything is allocated") {
  const std::int64_t allocations = memory_stats(Device()).allocations;
  const std::pair<std::string, const char*> files[] = {
      {"", "empty"},
      {"just some text", "magic"},
      {npy("{}", "", 4), "version 4.0"},
      {"\x93NUMPY\2\0\xff\xff\xff\xff"s, "4294967295"},
      {"\x93NUMPY\1\0\xff\0{"s, "truncated"},
      {npy("{'descr': '<f4'}"), "lacks 'fortran_order'"},
      {npy("{'shape': (), 'shape': ()}"), "repeated"},
      {npy("{'descr': '<f4"), "expected a string"},
      {npy("__import__('os')"), "expected '{'"},
      {npy_of("'|O'", "(1,)"), "pickle"},
      {npy_of("[('x', '<f4')]", "(1,)"), "structured"},
      {npy_of("'<c8'", "(1,)"), "'<c8'"},
      {npy_of("'<u4'", "(1152921504606846976,)"), "overflows"},
      {npy_of("''", "(1,)"), "no dtype"},
      {npy_of("'\x1b[2J'", "(1,)"), "'\\x1b[2J'"},
      {npy_of("'<f4'", "(-1,)"), "expected a size"},
      {npy_of("'<f4'", "(99999999999999999999,)"), "expected a size"},
      {npy_of("'<f4'", "(1,1,1,1,1,1,1,1,1,1,1,1,1)"), "12 dimensions"},
      {npy_of("'<f4'", "(4294967296, 4294967296)"), "overflows"},
      {npy_of("'<f4'", "(0, 4294967296, 4294967296)"), "overflows"},
      {npy_of("'<f4'", "(1000000000,)", "1234"), "4000000000 bytes, but 4"},
      {npy_of("'<f4'", "(1,)", "12345"), "4 bytes, but 5"},
  };
  for (const auto& file : files) CHECK_ERROR(from_npy(file.first), "load", file.second);
  CHECK(memory_stats(Device()).allocations == allocations);
}

TEST_CASE("a safetensors header may be in any order, and may have fields that kiln does not know") {
  const NamedTensors tensors = from_safetensors(safetensors(
      "{" + entry("late", "[2]", "[2,4]") + R"(, "__metadata__": null,)" + entry("none", "[0]", "[2,2]") +
          R"(,"early":{"new":[{"shape":[-1.5]}],"data_offsets":[0,2],"shape":[],"dtype":"BF16","x":3}}   )",
      "\x80\x3f\5\6"));
  expect_array(tensors["early"], {{}, bfloat16, {1}});
  expect_values(tensors["late"], {5, 6});
  expect_shape(tensors["none"], {0});
}

TEST_CASE("a damaged or lying safetensors header is refused before anything is allocated") {
  const std::int64_t allocations = memory_stats(Device()).allocations;
  const auto with = [](const std::string& members) { return safetensors("{" + members + "}", "1234"); };
  const std::string good = entry("a", "[2]", "[0,2]") + ",";
  const std::pair<std::string, const char*> files[] = {
      {"12345678", "no JSON header"},
      {little_endian(-1, 8) + "{}", "18446744073709551615"},
      {little_endian(3, 8) + "{}", "claims 3 bytes"},
      {safetensors(R"({"a":)"), "JSON"},
      {safetensors("{}x"), "JSON"},
      {safetensors("{}\0x"s), "NUL"},
      {with("\"\xff\":{}"), "JSON"},
      {with(R"("a":3)"), "'a' has a number"},
      {with(R"("a":{"dtype":"U8","shape":[4]})"), "lacks 'data_offsets'"},
      {with(R"("a":{"dtype":"U8","dtype":"U8"})"), "repeats 'dtype'"},
      {with(R"("a":{"dtype":"C64","shape":[1],"data_offsets":[0,8]})"), "but 4 follow"},
      {with(R"("a":{"dtype":["U8"]})"), "a list"},
      {with(R"("a":{"x":)" + std::string(100'000, '[')), "too deeply"},
      {with(R"("__metadata__":{"k":1})"), "a number"},
      {with(entry("a", "4", "[0,4]")), "a number"},
      {with(entry("a", "[[4]]", "[0,4]")), "a list"},
      {with(entry("a", "[-4]", "[0,4]")), "negative"},
      {with(entry("a", "[4.0]", "[0,4]")), "'4.0'"},
      {with(entry("a", "[18446744073709551615]", "[0,4]")), "impossible"},
      {with(entry("a", "[1,1,1,1,1,1,1,1,1,1,1,1,4]", "[0,4]")), "12 dimensions"},
      {with(entry("a", "[4611686018427387905,4]", "[0,4]")), "overflows"},
      {with(entry("a", "[4]", "[0]")), "two data_offsets"},
      {with(entry("a", "[4]", "[4,0]")), "[4, 0]"},
      {with(entry("a", "[1000000000]", "[0,4]")), "takes 1000000000 bytes"},
      {with(entry("a", "[1000000000]", "[0,1000000000]")), "but 4 follow"},
      {with(entry("a", "[2]", "[0,2]")), "but 4 follow"},
      {with(good + entry("b", "[3]", "[1,4]")), "overlap"},
      {with(good + entry("b", "[1]", "[3,4]")), "gaps"},
      {with(good + entry("a", "[2]", "[2,4]")), "repeats the name 'a'"},
  };
  for (const auto& file : files) CHECK_ERROR(from_safetensors(file.first), "load", file.second);
  CHECK(memory_stats(Device()).allocations == allocations);
}

TEST_CASE("a file of another kind is recognised") {
  const std::pair<std::string, const char*> files[] = {
      {"\x80\2cos\nsystem\n.", "pickle"},
      {"PK\3\4 and so on", "torch.save"},
      {"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"},
  };
  for (const auto& file : files) {
    CHECK_ERROR(from_npy(file.first), "not a .npy file", file.second);
    CHECK_ERROR(from_safetensors(file.first), "not a safetensors file", file.second);
  }
  CHECK_ERROR(from_safetensors(npy_of("'|u1'", "()", "1")), "it is a .npy file");
  // A header of 640 bytes starts as a pickle does.
  CHECK(from_safetensors(safetensors("{}" + std::string(638, ' '))).empty());
}

TEST_CASE("every truncation of a file is refused") {
  const std::string array = npy_of("'<i2'", "(2,)", "1234");
  const std::string named = safetensors("{" + entry("a", "[4]", "[0,4]") + "}", "1234");
  expect_shape(from_npy(array), {2});
  expect_shape(from_safetensors(named)["a"], {4});
  for (std::size_t size = 0; size < array.size(); ++size)
    CHECK_ERROR(from_npy(array.substr(0, size)), "load");
  for (std::size_t size = 0; size < named.size(); ++size)
    CHECK_ERROR(from_safetensors(named.substr(0, size)), "load");
}

TEST_CASE("unsigned arrays are widened, and never wrap") {
  expect_array(from_npy(npy_of("'>u2'", "(3,)", "\0\1\x80\0\xff\xff"s)), {{3}, int32, {1, 32768, 65535}});
  expect_array(from_npy(npy_of("'<u4'", "(2,)", little_endian(0xffffffff00000002, 8))),
               {{2}, int64, {2, 0xffffffff}});
  expect_array(from_npy(npy_of("'<u8'", "()", little_endian(INT64_MAX, 8))), {{}, int64, {INT64_MAX}});
  CHECK_ERROR(from_npy(npy_of("'<u8'", "()", little_endian(std::uint64_t{1} << 63, 8))), "uint64",
              "9223372036854775808");
}

TEST_CASE("a safetensors dtype that no tensor can hold is an error only for who asks for that tensor") {
  NamedTensors tensors = from_safetensors(safetensors(
      R"({"odd":{"dtype":"F4","shape":[4],"data_offsets":[0,2]},"huge":{"dtype":"U64","shape":[],"data_offsets":[2,10]},)" +
          entry("plain", "[1]", "[10,11]") + "}",
      "12" + little_endian(-1, 8) + "\7"));
  expect_values(tensors["plain"], {7});
  CHECK((tensors.size() == 1 && tensors.unreadable().size() == 2 && tensors.contains("odd")));
  CHECK_ERROR(tensors["odd"], "load", "'odd'", "'F4'");
  CHECK_ERROR(NamedTensors(tensors)["huge"], "load", "'huge'", "18446744073709551615");
  CHECK_ERROR(save(tensors, "/nonexistent/a.safetensors"), "save", "'huge'", "lost");

  nn::Module module;
  module.register_buffer("plain", zeros({1}));
  CHECK_ERROR(module.load_state_dict(tensors), "extra (2)", "'odd'");
  module.register_buffer("odd", zeros({4}));
  CHECK_ERROR(module.load_state_dict(tensors, {.strict = false}), "'F4'");
  tensors.insert_or_assign("odd", ones({4}));
  CHECK(module.load_state_dict(tensors, {.strict = false}).unexpected_keys ==
        std::vector<std::string>{"huge"});
}

}  // namespace
}  // namespace kiln::test
