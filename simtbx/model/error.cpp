#include "simtbx/model/error.hpp"

namespace exabragg::detail {

namespace {
bool within(double value, double low, double high) { return value >= low && value <= high; }
} // namespace

void require_within(std::string_view key, double value, double low, double high) {
  if (!within(value, low, high)) {
    refuse(key, " = ", value, ": give a number from ", low, " to ", high);
  }
}

void require_within(std::string_view key, Vec3 value, double low, double high) {
  if (!within(value.x, low, high) || !within(value.y, low, high) || !within(value.z, low, high)) {
    refuse(key, " = ", value, ": give numbers from ", low, " to ", high);
  }
}

void require_direction(std::string_view key, Vec3 value) {
  if (!std::isnormal(norm2(value))) {
    refuse(key, " = ", value, ": give a finite vector that is not zero");
  }
}

void require_count(std::string_view key, std::size_t count, std::size_t least, std::size_t most) {
  if (least == most && count != least) {
    refuse(key, " has ", count, " entries: give ", least);
  }
  if (count < least || count > most) {
    refuse(key, " has ", count, " entries: give from ", least, " to ", most);
  }
}

} // namespace exabragg::detail
