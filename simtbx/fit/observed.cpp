#include "simtbx/fit/observed.hpp"

#include "simtbx/model/error.hpp"

#include <algorithm>
#include <utility>

namespace exabragg::fit {
namespace {

std::size_t count_boxes(const Observation& observation) {
  const std::size_t pixels = observation.pixels.size();
  detail::require_count("observation.photons", observation.photons.size(), pixels, pixels);
  detail::require_count("observation.boxes", observation.boxes.size(), pixels, pixels);
  if (pixels == 0) {
    return 0;
  }
  const auto [least, greatest] = std::ranges::minmax(observation.boxes);
  if (least < 0) {
    detail::refuse("observation.boxes = ", least, ": number a shot's boxes from 0");
  }
  return static_cast<std::size_t>(greatest) + 1;
}

/// `pixels` are those of all slots from `first_slot` on.
void place(Box& box, std::span<Member> members, const Detector& detector,
           std::span<const std::int64_t> pixels, std::size_t first_slot) {
  const auto pixel_of = [&](const Member& member) { return pixels[member.slot - first_slot]; };
  const PixelAddress origin = detector.address(pixel_of(members.front()));
  for (Member& member : members) {
    const PixelAddress address = detector.address(pixel_of(member));
    const int fast = address.fast - origin.fast;
    const int slow = address.slow - origin.slow;
    if (address.panel != origin.panel || !std::in_range<std::int16_t>(fast) ||
        !std::in_range<std::int16_t>(slow)) {
      detail::refuse("observation.boxes: pixels ", pixel_of(members.front()), " and ",
                     pixel_of(member), " share a box, and cannot share a plane: keep each box on ",
                     "one panel and within 32767 pixels, or give planes = False");
    }
    member.fast = static_cast<std::int16_t>(fast);
    member.slow = static_cast<std::int16_t>(slow);
    box.mean_fast += fast;
    box.mean_slow += slow;
  }
  box.mean_fast /= box.count;
  box.mean_slow /= box.count;
}

/// A counting sort, which keeps the order within a box.
void sort_into(std::span<Box> boxes, std::span<Member> members, const Observation& observation,
               std::uint32_t first_slot) {
  for (const std::int32_t box : observation.boxes) {
    ++boxes[box].count;
  }
  std::uint32_t first = first_slot;
  for (Box& box : boxes) {
    box.first = first;
    first += std::exchange(box.count, 0);
  }
  for (std::uint32_t i = 0; i < observation.boxes.size(); ++i) {
    Box& box = boxes[observation.boxes[i]];
    members[box.first + box.count++] = {first_slot + i, observation.photons[i], 0, 0};
  }
}

} // namespace

Observed::Observed(const Detector& detector, std::span<const Observation> observations,
                   bool planes) {
  std::vector<Member> all_members;
  std::vector<Box> all_boxes;
  for (const Observation& observation : observations) {
    const std::size_t first_slot = all_members.size();
    const std::size_t first_box = all_boxes.size();
    all_boxes.resize(first_box + count_boxes(observation));
    all_members.resize(first_slot + observation.pixels.size());
    const std::span own = std::span(all_boxes).subspan(first_box);
    sort_into(own, all_members, observation, static_cast<std::uint32_t>(first_slot));
    for (Box& box : own) {
      if (planes && box.count > 0) {
        place(box, std::span(all_members).subspan(box.first, box.count), detector,
              observation.pixels, first_slot);
      }
    }
  }
  members = device::Memory::upload<Member>("observed pixels", all_members);
  boxes = device::Memory::upload<Box>("boxes", all_boxes);
}

} // namespace exabragg::fit
