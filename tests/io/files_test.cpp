#include <sys/resource.h>
#include <sys/stat.h>

#include <atomic>
#include <thread>

#include "io/scratch.h"

namespace kiln::test {
namespace {

TEST_CASE_FIXTURE(ScratchFolder, "every dtype and shape survives both formats") {
  Random random(1);
  for (const DType dtype : all_dtypes) {
    for (const Dims& shape : {Dims{}, Dims{5}, Dims{0, 3}, Dims{2, 1, 3}, Dims::filled(max_rank, 1)}) {
      const Array array = random.array(shape, dtype, {-100, 100});
      for (const std::string name : {"a.npy", "a.safetensors"}) {
        if (dtype == bfloat16 && name == "a.npy") continue;
        INFO(name, " ", dtype, shape);
        save(make(array), path(name));
        const Tensor loaded = load(path(name));
        expect_array(loaded, array, exact);
        CHECK(loaded.device() == default_device());
      }
    }
  }
  CHECK(file_count() == 2);
}

TEST_CASE_FIXTURE(ScratchFolder, "a tensor in any layout is saved by its values") {
  const GeneralKernelsGuard one_kernel;
  Random random(2);
  for (int round = 0; round < 20; ++round) {
    const Tensor x = random.tensor(random.shape(4, 100)).requires_grad_();
    for (const std::string name : {"a.npy", "a.safetensors"}) {
      save(x, path(name));
      expect_equal(load(path(name)), x);
    }
  }
  save(ones({2, 3}).t(), path("columns.npy"));
  expect_layout(load(path("columns.npy")), {3, 2}, {1, 3});
  CHECK(load(path("columns.npy"), {.device = "cpu"}).device().is_cpu());
}

TEST_CASE_FIXTURE(ScratchFolder,
                  "a safetensors file keeps names and metadata, whatever characters they have") {
  const std::string awkward = "层 \"1\"\\\n{}";
  const Tensor shared = tensor({1.5, 2.5});
  const Metadata metadata{{"format", "pt"}, {awkward, awkward}};
  save({{"b", shared}, {awkward, shared}, {"", tensor(true)}}, path("m.safetensors"), {.metadata = metadata});

  const NamedTensors loaded = load_safetensors(path("m.safetensors"));
  CHECK(loaded.size() == 3);
  expect_equal(loaded[awkward], shared);
  expect_values(loaded[""], true);
  CHECK(!loaded["b"].is_alias_of(loaded[awkward]));
  CHECK((load_safetensors_metadata(path("m.safetensors")) == metadata));
  CHECK_ERROR(load(path("m.safetensors")), "3 tensors", "load_safetensors");

  save(NamedTensors(), path("none.safetensors"));
  CHECK(load_safetensors(path("none.safetensors")).empty());
}

TEST_CASE("NamedTensors keeps its names in order and suggests the nearest") {
  NamedTensors tensors{{"fc.weight", tensor(1)}, {"conv.weight", tensor(2)}};
  tensors.insert_or_assign("fc.bias", tensor(3));
  tensors.insert_or_assign("conv.weight", tensor(4));
  std::string listing;
  for (const auto& [name, value] : tensors) listing += name + to_string(value.item());
  CHECK(listing == "conv.weight4fc.bias3fc.weight1");
  CHECK(tensors.contains("fc.bias"));
  CHECK(!tensors.contains("fc"));
  CHECK_ERROR(tensors["fc.weights"], "'fc.weights'", "'fc.weight'");
  CHECK_ERROR((NamedTensors{{"a", Tensor()}, {"a", Tensor()}}), "'a'", "repeated");
}

TEST_CASE_FIXTURE(ScratchFolder, "what a format cannot hold is refused, and no file appears") {
  const Tensor x = tensor({1.0});
  const std::string named = path("a.safetensors");
  CHECK_ERROR(save(x, path("a.pt")), "save", "a.pt", ".safetensors", "pickles");
  CHECK_ERROR(save(empty({1}, {.dtype = bfloat16}), path("a.npy")), "save", "bfloat16", ".safetensors");
  CHECK_ERROR(save({{"x", x}}, path("a.npy")), "save", "one tensor");
  CHECK_ERROR(save(Tensor(), named), "save", "undefined");
  CHECK_ERROR(save({{"x", Tensor()}}, named), "'x'", "undefined");
  CHECK_ERROR(save({{"__metadata__", x}}, named), "reserves");
  CHECK_ERROR(save({{"\xff", x}}, named), "UTF-8");
  CHECK_ERROR(save({{"x", x}}, named, {.metadata = {{"k", "1"}, {"k", "2"}}}), "repeats", "'k'");
  CHECK(file_count() == 0);
}

TEST_CASE_FIXTURE(ScratchFolder, "a path that is not a usable file is named with the reason") {
  const Tensor x = tensor({1.0});
  CHECK_ERROR(load(path("missing.npy")), "load", "missing.npy", "No such file");
  CHECK_ERROR(save(x, path("missing/a.npy")), "save", "missing/a.npy", "No such file");
  const std::string with_nul = path("a") + '\0' + ".npy";
  CHECK_ERROR(save(x, with_nul), "NUL");
  CHECK_ERROR(load(with_nul), "NUL");
  std::filesystem::create_directory(path("folder.npy"));
  REQUIRE(mkfifo(path("pipe.npy").c_str(), 0600) == 0);
  for (const char* name : {"folder.npy", "pipe.npy"}) {
    CHECK_ERROR(load(path(name)), name, "not a regular file");
    CHECK_ERROR(save(x, path(name)), name, "not a regular file");
  }
  CHECK(file_count() == 2);
}

TEST_CASE_FIXTURE(ScratchFolder, "a save that runs out of room leaves the old file and nothing else") {
  const Tensor large = tensor(std::vector<float>(100'000));
  for (const std::string name : {"a.npy", "a.safetensors"}) {
    save(tensor({1.0}), path(name));
    const std::string before = contents(name);

    rlimit original{};
    getrlimit(RLIMIT_FSIZE, &original);
    const rlimit small{100'000, original.rlim_max};
    setrlimit(RLIMIT_FSIZE, &small);
    CHECK_ERROR(save(large, path(name)), name, "too large");
    setrlimit(RLIMIT_FSIZE, &original);

    CHECK(contents(name) == before);
  }
  CHECK(file_count() == 2);
}

TEST_CASE_FIXTURE(ScratchFolder, "a reader sees one whole file while writers replace it") {
  const std::string file = path("a.npy");
  const auto write = [&](int value) {
    save(tensor(std::vector<int>(50'000, value), {.device = "cpu"}), file);
  };
  write(0);
  std::atomic<int> writing = 2;
  const auto writer = [&](int value) {
    for (int round = 0; round < 10; ++round) write(value);
    --writing;
  };
  const std::jthread first(writer, 1);
  const std::jthread second(writer, 2);
  bool whole = true;
  do {
    const Tensor loaded = load(file, {.device = "cpu"});
    whole = whole && loaded.data_ptr<int>()[0] == loaded.data_ptr<int>()[49'999];
  } while (writing > 0);
  CHECK(whole);
}

TEST_CASE_FIXTURE(ScratchFolder, "saving keeps a file's permissions and writes through a link") {
  namespace fs = std::filesystem;
  fs::create_symlink("real.npy", path("link.npy"));
  save(tensor(1), path("link.npy"));
  const fs::perms shared = fs::perms::owner_all | fs::perms::group_write;
  fs::permissions(path("real.npy"), shared);
  save(tensor(2), path("link.npy"));
  CHECK(fs::is_symlink(path("link.npy")));
  CHECK((fs::status(path("real.npy")).permissions() == shared));
  expect_values(load(path("real.npy")), 2);
}

TEST_CASE_FIXTURE(ScratchFolder, "an extension may be in capitals") {
  const Tensor x = tensor({1, 2});
  save(x, path("A.NPY"));
  save({{"x", x}}, path("A.SafeTensors"));
  expect_equal(load_npy(path("A.NPY")), x);
  expect_equal(load(path("A.NPY")), x);
  expect_equal(load_tensors(path("A.SafeTensors"))["x"], x);
  CHECK_ERROR(load_tensors(path("A.NPY")), "no name");
  CHECK_ERROR(load(path("A.PT")), ".npz", "pickles");
  CHECK_ERROR(save(x, path("a.npz")), "save", ".npy or .safetensors");
}

TEST_CASE("names may be inserted in any order and number, between lookups and iterations" *
          doctest::timeout(30)) {
  constexpr int count = 100'000;
  const Tensor x = ones({});
  NamedTensors tensors;
  int found = 0;
  for (int i = 2 * count - 1; i >= count; --i) {
    tensors.insert_or_assign(std::to_string(i), Tensor());
    tensors.insert_or_assign(std::to_string(i), x);
    found += tensors[std::to_string(i)].is_same(x) ? 1 : 0;
    if (i == count + 1000) CHECK(tensors.begin()->first == std::to_string(i));
  }
  CHECK((found == count && tensors.size() == count));
  int in_order = 0;
  for (const auto& item : tensors) in_order += item.first == std::to_string(count + in_order) ? 1 : 0;
  CHECK(in_order == count);
}

}  // namespace
}  // namespace kiln::test
