#include "simtbx/scene/uploads.hpp"

namespace exabragg::scene {

using device::Memory;

Memory upload_panels(const Detector& detector) {
  std::vector<PanelFrame> frames;
  for (const Panel& panel : detector.panels()) {
    const auto [fast_mm, slow_mm] = panel.pixel_size_mm;
    const Mat3 steps{fast_mm * panel.fast_axis, slow_mm * panel.slow_axis, panel.normal()};
    const Mat3 duals = transpose(inverse(steps));
    frames.push_back(
        {panel.origin_mm, steps.x, steps.y, steps.z, fast_mm * slow_mm, duals.x, duals.y});
  }
  return Memory::upload<PanelFrame>("panels", frames);
}

UploadedAmplitudes::UploadedAmplitudes(std::shared_ptr<const StructureFactors> amplitudes)
    : amplitudes_(std::move(amplitudes)) {
  if (amplitudes_) {
    const auto share = [&](const auto& values) {
      return Memory::share("amplitudes", std::as_bytes(std::span(values)), amplitudes_);
    };
    rows_ = share(amplitudes_->rows());
    tables_ = share(amplitudes_->amplitudes());
    parts_ = share(amplitudes_->parts());
  }
}

physics::Amplitudes UploadedAmplitudes::on_device() const {
  if (!amplitudes_) {
    return {};
  }
  return {amplitudes_->box(),
          rows_.as<const std::int32_t>(),
          tables_.as<const double>(),
          parts_.as<const physics::Complex<float>>(),
          static_cast<int>(amplitudes_->tables()),
          static_cast<int>(amplitudes_->groups().size())};
}

} // namespace exabragg::scene
