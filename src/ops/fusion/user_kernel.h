#pragma once

// What the two kinds of user's kernel share: their stored form, and errors that show the user's line.

#include <string>
#include <vector>

#include "kiln/error.h"
#include "launch/definition.h"

namespace kiln {

struct UserKernel {
  struct Fields {
    std::string name;
    std::vector<std::string> inputs{};
    std::vector<std::string> outputs{};
    std::string preamble{};
    std::string source{};
  };

  /// "NAME\nINPUTS\nOUTPUTS\nPREAMBLE'S LENGTH\n", the preamble, then the source. Manifests store this.
  /// Refuses a name that is not an identifier, since names go into generated source.
  static std::string to_text(const Fields& fields);

  /// `of_kind` gives the kind and how to build; its `data` will be this.
  UserKernel(std::string_view stored, const launch::Definition& of_kind);
  UserKernel(const UserKernel&) = delete;
  UserKernel& operator=(const UserKernel&) = delete;

  /// The user's text between `#line` directives, so that a compiler's log counts lines as the user does.
  std::string marked_source() const;
  std::string marked_preamble() const;

  /// Call in a handler. Throws the error again; a compiler's gets the lines that it refers to in place of the
  /// whole source.
  [[noreturn]] void rethrow(const Error& error) const;

  std::string text;
  std::string digest;
  Fields fields;
  launch::Definition definition;
};

}  // namespace kiln
