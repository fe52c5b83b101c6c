// Renders shots on one detector, for the pixels that a memory policy names.
#pragma once

#include "policies/full_detector.hpp"
#include "policies/whitelist.hpp"
#include "simtbx/device/runtime.hpp"
#include "simtbx/finish/owners.hpp"
#include "simtbx/model/error.hpp"
#include "simtbx/model/parts.hpp"
#include "simtbx/render/accumulate.hpp"
#include "simtbx/render/shot_groups.hpp"
#include "simtbx/render/slot_images.hpp"
#include "simtbx/render/tally/tabulator.hpp"
#include "simtbx/render_queue.hpp"
#include "simtbx/response/counter.hpp"
#include "simtbx/result.hpp"

#include <algorithm>
#include <deque>

namespace exabragg {

/// It may be called from several threads, which take turns. Wrong input throws InputError.
template <MemoryPolicy Policy> class Simulator {
public:
  /// `amplitudes` may be null, for background alone. The policy is made as
  /// Policy(detector, policy_arguments...).
  template <class... Arguments>
  Simulator(const Detector& detector, std::shared_ptr<const StructureFactors> amplitudes, Mode mode,
            const Arguments&... policy_arguments)
      : mode_(mode), policy_(detector, policy_arguments...),
        stage_(std::make_unique<render::Stage>(
            detector, std::move(amplitudes),
            device::TileRoom(policy_.tile_count(), policy_.slot_count()))) {
    const auto warm_up = [&](const Target& target) {
      target.values.clear();
      add(stage_->warm_up(target.staging), nullptr, target.values);
    };
    queue_.queue({policy_.slot_count(), value_type()}, {}, warm_up).wait();
  }

  /// The expected photons in each of the policy's slots or, if the shot has noise, int32 counts.
  ///
  /// While that takes long, `watcher` is called about ten times a second, on this thread. What it
  /// throws passes on once the kernels have stopped, and leaves the simulator usable. It is not
  /// called on a CPU whose Kokkos the program started itself.
  Result render(const Shot& shot, const Watcher& watcher = {}) {
    return awaited(queue({&shot, 1}, watcher), watcher);
  }

  /// A row for each shot, with the bits that render() gives it. Either all shots have noise, or
  /// none.
  ///
  /// On a GPU this returns at once, unless four results are still to be rendered. The continuous
  /// method also waits for the earlier results, and until its spots have been counted. Wrong input
  /// throws here, and a failure of the device when the result is read.
  Result queue(std::span<const Shot> shots, const Watcher& watcher = {}) {
    return queue(shots, {}, watcher);
  }

  /// The same where each shot has its own amplitudes.
  Result queue(std::span<const Shot> shots, render::AmplitudesByShot amplitudes,
               const Watcher& watcher) {
    std::vector<Shot> copies;
    return queue_settled(render::settled(shots, amplitudes, *stage_, copies), amplitudes, watcher);
  }

  struct WithTable {
    Result image;
    render::QueuedTable table; ///< rows_of() reads it.
  };

  /// Queues one shot and its table of reflections. The image has the bits that render() gives it.
  /// The table is of the whole detector under any policy. FullDetector's culled mode sums it while
  /// it renders the image; otherwise the spots are rendered again for it.
  WithTable queue_with_table(const Shot& shot, render::AmplitudesByShot amplitudes = {},
                             const Watcher& watcher = {}) {
    std::vector<Shot> copies;
    const std::span<const Shot> own = render::settled({&shot, 1}, amplitudes, *stage_, copies);
    render::QueuedTable table{own.front(),
                              amplitudes.empty() ? stage_->amplitudes() : *amplitudes[0]};
    const bool has_spots = !shot.lattices.empty();
    const bool together = has_spots && std::is_same_v<Policy, FullDetector> && mode_ != Mode::exact;
    const Result image = queue_settled(own, amplitudes, watcher, together ? &table : nullptr);
    if (together) {
      table.rendering = image;
    } else if (has_spots) {
      queue_alone(table, watcher);
    }
    return {image, std::move(table)};
  }

  /// Waits for the rows, which are in the order of lattice, index and panel, and repeat bit for
  /// bit.
  std::vector<ReflectionRow> rows_of(const render::QueuedTable& table,
                                     const Watcher& watcher = {}) {
    return read(table, watcher).rows;
  }

  /// The same rows for each of several shots, without their images.
  std::vector<render::Table> tables_of(std::span<const Shot> shots,
                                       render::AmplitudesByShot amplitudes = {},
                                       const Watcher& watcher = {}) {
    constexpr std::size_t ahead = 3; // A GPU sums these while the host sorts the one before.
    std::vector<Shot> copies;
    const std::span<const Shot> own = render::settled(shots, amplitudes, *stage_, copies);
    std::deque<render::QueuedTable> queued;
    std::vector<render::Table> tables;
    while (tables.size() < own.size()) {
      for (std::size_t i = tables.size() + queued.size(); i < own.size() && queued.size() <= ahead;
           ++i) {
        queued.push_back({own[i], amplitudes.empty() ? stage_->amplitudes() : *amplitudes[i]});
        validate(own[i], stage_->detector(), queued.back().amplitudes.on_host());
        if (!own[i].lattices.empty()) {
          queue_alone(queued.back(), watcher);
        }
      }
      tables.push_back(read(queued.front(), watcher));
      queued.pop_front();
    }
    return tables;
  }

  /// For each of this simulator's own `tables`, and each slot, the row that gives the pixel most
  /// photons after the shot's point spread. Only pixels at which `masks` are not 0 count, and the
  /// others get finish::no_owner. Noise::threshold makes such masks. With a `window` on the full
  /// detector, each of its squares gets the row that gives most to all its pixels that count.
  Result owners(std::span<const render::Table> tables, const Result& masks,
                const std::optional<finish::Pooling>& window = {}, const Watcher& watcher = {}) {
    const auto slots = static_cast<std::size_t>(policy_.slot_count());
    if (masks.type() != ValueType::int32 || masks.size() != tables.size() * slots) {
      detail::refuse("masks: give an int32 result with a row for each of the ", tables.size(),
                     " tables");
    }
    if (window && !std::is_same_v<Policy, FullDetector>) {
      detail::refuse("a window needs whole images: remove it, or render the full detector");
    }
    masks.wait(watcher);
    const std::span<const std::int32_t> counted = masks.settled<std::int32_t>();
    const std::int64_t size =
        window ? window->squares_in(policy_.slot_count()) : policy_.slot_count();
    const auto assign_all = [&](const Target& target) {
      if (!owners_) {
        owners_ = std::make_unique<finish::Owners>(stage_->detector(), policy_);
      }
      for (std::size_t i = 0; i < tables.size(); ++i) {
        owners_->assign(tables[i], tabulator_->shoeboxes_of(tables[i], *stage_, target),
                        {counted.subspan(i * slots, slots), window,
                         target.values.as<std::int32_t>().subspan(i * size, size)},
                        target.staging);
      }
    };
    // The caller may lend the masks to another library once this returns.
    return awaited(queue_.queue({size, ValueType::int32, tables.size()}, watcher, assign_all),
                   watcher);
  }

  /// The counts of shot `number` for photons of the caller's own, one value for each slot. Point
  /// spread needs the full detector.
  Result count(std::span<const double> photons, const Noise& noise, std::int64_t number) {
    validate_photons(photons, policy_.slot_count());
    validate_shot_number(number);
    if (noise.point_spread && !response::Counter<Policy>::needs_no_margin) {
      detail::refuse("noise.point_spread needs the photons around the listed pixels as well: give "
                     "those of the whole detector");
    }
    const device::Memory staged("photons", photons.size_bytes(), device::Memory::Place::staging);
    std::ranges::copy(photons, staged.as<double>().begin());
    const auto fill_counts = [&](const Target& target) {
      counter_->count({noise, number}, target.values,
                      [&](const auto& values, const response::Margin*) {
                        values.copy_from(staged, staged.size());
                      });
    };
    return awaited(queue_.queue({policy_.slot_count(), ValueType::int32}, {}, fill_counts,
                                [&](device::StagingBuffer&) { prepare(noise, Mode::exact); }),
                   {});
  }

  /// The memory of one result, with the policy's indices and sort order.
  [[nodiscard]] std::size_t policy_bytes() const {
    return static_cast<std::size_t>(policy_.slot_count()) * size_of(value_type()) +
           policy_.index_bytes();
  }

  /// Results that are made from this simulator's own are queued here.
  RenderQueue& render_queue() { return queue_; }

private:
  using Target = RenderQueue::Target;

  [[nodiscard]] ValueType value_type() const { return value_type_of(mode_); }

  static Result awaited(Result result, const Watcher& watcher) {
    result.render_seconds = result.wait(watcher);
    return result;
  }

  Result queue_settled(std::span<const Shot> shots, render::AmplitudesByShot amplitudes,
                       const Watcher& watcher, render::QueuedTable* table = nullptr) {
    const std::vector<render::ShotGroup> groups =
        render::groups_of(shots, amplitudes, *stage_, policy_.tile_count(), mode_ == Mode::exact);
    const std::optional<Noise>& noise = shots.front().noise;
    const ValueType type = noise ? ValueType::int32 : value_type();
    const auto fill_groups = [&](const Target& target, const render::Tally* tally) {
      device::Memory rest = target.values;
      for (const render::ShotGroup& group : groups) {
        const std::size_t bytes = group.shots.size() * policy_.slot_count() * size_of(type);
        fill_group(group, {rest.first(bytes), target.staging, target.monitor}, tally);
        rest = rest.after(bytes);
      }
    };
    const auto fill_all = [&](const Target& target) {
      if (table == nullptr) {
        fill_groups(target, nullptr);
      } else {
        tabulator_->record(*table, stage_->detector(), target,
                           [&](const render::Tally& tally) { fill_groups(target, &tally); });
      }
    };
    return queue_.queue({policy_.slot_count(), type, shots.size()}, watcher, fill_all,
                        [&](device::StagingBuffer& staging) {
                          // A GPU then loads the kernels for this noise, which no shot should wait
                          // for.
                          if (noise && prepare(*noise, mode_) && device::is_gpu()) {
                            const device::Memory counts("warm-up",
                                                        policy_.slot_count() * size_of(type));
                            fill_counts(stage_->warm_up(staging), {*noise, 0}, counts);
                          }
                        });
  }

  void queue_alone(render::QueuedTable& table, const Watcher& watcher) {
    table.rendering = queue_.queue({1, ValueType::int32}, watcher, [&](const Target& target) {
      tabulator_->record_alone(table, *stage_, target);
    });
  }

  render::Table read(const render::QueuedTable& table, const Watcher& watcher) {
    if (auto made = tabulator_->read(table, stage_->detector(), watcher)) {
      return std::move(*made);
    }
    render::QueuedTable larger{table.shot, table.amplitudes, table.slot_bits + 2};
    queue_alone(larger, watcher);
    return read(larger, watcher);
  }

  void fill_group(const render::ShotGroup& group, const Target& target,
                  const render::Tally* tally) {
    const std::optional<Noise>& noise = group.shots.front().noise;
    if (noise) {
      prepare(*noise, mode_);
    } else {
      target.values.clear(); // A GPU does this while the host plans the shots.
    }
    if (detail::has_parts(group.shots.front())) {
      fill_parts(group, target, tally);
      return;
    }
    render::Work work = stage_->load(group.shots, *group.amplitudes, target.staging);
    work.monitor = &target.monitor;
    work.tally = tally;
    if (group.shots.size() > 1) {
      stage_->repeat(work, policy_.slot_count());
    }
    if (noise) {
      fill_counts(work, {*noise, group.shots.front().number.value_or(0), work.scene.numbers},
                  target.values);
    } else {
      add(work, nullptr, target.values);
    }
  }

  /// The group has one shot, whose parts add before its noise.
  void fill_parts(const render::ShotGroup& group, const Target& target,
                  const render::Tally* tally) {
    const Shot& shot = group.shots.front();
    const auto add_all = [&](const device::Memory& photons, const response::Margin* margin) {
      for (const Shot& part :
           detail::parts_of(shot, stage_->detector(), group.amplitudes->on_host())) {
        render::Work work = stage_->load({&part, 1}, *group.amplitudes, target.staging);
        work.monitor = &target.monitor;
        work.tally = tally;
        add(work, margin, photons);
      }
    };
    if (shot.noise) {
      counter_->count({*shot.noise, shot.number.value_or(0)}, target.values,
                      [&](const device::Memory& photons, const response::Margin* margin) {
                        photons.clear();
                        add_all(photons, margin);
                      });
    } else {
      add_all(target.values, nullptr);
    }
  }

  void add(render::Work work, const MemoryPolicy auto& policy, render::SlotImages& images,
           const device::Memory& values) const {
    work.images = images.of(work.plan.images, stage_->detector(), policy);
    if (mode_ == Mode::exact) {
      render::accumulate(work, policy.indexing(), values.as<double>());
    } else {
      render::accumulate(work, policy.indexing(), values.as<float>());
    }
  }

  /// Adds to the policy's own slots or, where there is a `margin`, to those of its policy.
  void add(render::Work work, const response::Margin* margin, const device::Memory& values) {
    if (margin == nullptr) {
      add(work, policy_, own_images_, values);
      return;
    }
    if (!work.warm_up) {
      work.tiles = margin->tile_room.tiles();
    }
    add(work, *margin->policy, margin_images_, values);
  }

  void fill_counts(const render::Work& work, const response::Frame& frame,
                   const device::Memory& counts) {
    counter_->count(frame, counts, [&](const auto& photons, const response::Margin* margin) {
      photons.clear();
      add(work, margin, photons);
    });
  }

  /// Does what later shots with such noise need not repeat. Gives false if it takes no new kernels.
  bool prepare(const Noise& noise, Mode mode) {
    validate(noise);
    if (!counter_) {
      counter_ = std::make_unique<response::Counter<Policy>>(stage_->detector(), policy_);
    }
    return counter_->prepare(noise, mode == Mode::exact);
  }

  Mode mode_;
  Policy policy_;
  RenderQueue queue_;
  std::unique_ptr<render::Stage> stage_;
  render::SlotImages own_images_, margin_images_;
  std::unique_ptr<response::Counter<Policy>> counter_;
  std::unique_ptr<render::Tabulator> tabulator_ = std::make_unique<render::Tabulator>();
  std::unique_ptr<finish::Owners> owners_;
};

} // namespace exabragg
