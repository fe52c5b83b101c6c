// What is fixed for a run, and so is uploaded once: the panels and the amplitudes.
#pragma once

#include "simtbx/device/memory.hpp"
#include "simtbx/model/detector.hpp"
#include "simtbx/scene/scene.hpp"

namespace exabragg::scene {

/// A PanelFrame for each panel. Call within device::run().
device::Memory upload_panels(const Detector& detector);

/// Structure factors on the device, for as long as a copy of this object lives.
class UploadedAmplitudes {
public:
  /// `amplitudes` may be null.
  explicit UploadedAmplitudes(std::shared_ptr<const StructureFactors> amplitudes);

  [[nodiscard]] const StructureFactors* on_host() const { return amplitudes_.get(); }
  [[nodiscard]] physics::Amplitudes on_device() const;

private:
  std::shared_ptr<const StructureFactors> amplitudes_;
  device::Memory rows_, tables_, parts_;
};

} // namespace exabragg::scene
