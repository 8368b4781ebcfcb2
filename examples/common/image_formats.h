#pragma once

// What an image file says of itself, short of decoding it.

#include <string_view>

namespace kiln::examples {

bool is_jpeg(std::string_view file);
bool is_webp(std::string_view file);

/// Exif's number, 1 to 8, for how the camera was held; 1 where a JPEG, PNG or WebP has none.
int recorded_orientation(std::string_view file);

/// For a file that could not be decoded, what it is if that is something that is not read: "an AVIF image".
/// Empty if it starts as a format that is read, and is thus damaged.
std::string_view unread_format(std::string_view file);

}  // namespace kiln::examples
