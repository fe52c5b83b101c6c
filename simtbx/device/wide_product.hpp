// Products of 32 bits by 32, in 64. x86-64 has an instruction for a vector of them that g++ does
// not find by itself: with AVX2 it makes twenty shifts and sums of a product with a constant.
#pragma once

#include "simtbx/device/vendor.hpp"

#include <cstdint>

#if defined(__AVX2__) && !defined(EXABRAGG_HAS_VENDOR)
#define EXABRAGG_X86_VECTORS
#include <immintrin.h>
#endif

namespace exabragg::device {

template <class Words> struct WideProduct {
  Words high, low;
};

EXABRAGG_INLINE WideProduct<std::uint32_t> wide_product(std::uint32_t word, std::uint32_t factor) {
#ifdef EXABRAGG_INTRINSICS
  return {vendor::high_product(word, factor), word * factor};
#else
  const std::uint64_t product = std::uint64_t{word} * factor;
  return {static_cast<std::uint32_t>(product >> 32), static_cast<std::uint32_t>(product)};
#endif
}

// NOLINTBEGIN(portability-simd-intrinsics)
#ifndef EXABRAGG_X86_VECTORS
/// The most words that wide_product takes at once.
using WordVector = std::uint32_t;
#elif defined(__AVX512F__)
using WordVector = std::uint32_t __attribute__((vector_size(64)));

EXABRAGG_INLINE WideProduct<WordVector> wide_product(WordVector words, std::uint32_t factor) {
  // The forms without a mask make g++ 12 warn of its own header.
  const auto all = reinterpret_cast<__m512i>(words);
  const __m512i factors = _mm512_set1_epi64(factor);
  const __m512i even = _mm512_maskz_mul_epu32(0xFF, all, factors);
  const __m512i odd = _mm512_maskz_mul_epu32(0xFF, _mm512_maskz_srli_epi64(0xFF, all, 32), factors);
  return {
      reinterpret_cast<WordVector>(_mm512_mask_shuffle_epi32(odd, 0x5555, even, _MM_PERM_CDAB)),
      reinterpret_cast<WordVector>(_mm512_mask_shuffle_epi32(even, 0xAAAA, odd, _MM_PERM_CDAB))};
}
#else
using WordVector = std::uint32_t __attribute__((vector_size(32)));

EXABRAGG_INLINE WideProduct<WordVector> wide_product(WordVector words, std::uint32_t factor) {
  const auto all = reinterpret_cast<__m256i>(words);
  const __m256i factors = _mm256_set1_epi64x(factor);
  const __m256i even = _mm256_mul_epu32(all, factors);
  const __m256i odd = _mm256_mul_epu32(_mm256_srli_epi64(all, 32), factors);
  return {reinterpret_cast<WordVector>(_mm256_blend_epi32(_mm256_srli_epi64(even, 32), odd, 0xAA)),
          reinterpret_cast<WordVector>(_mm256_blend_epi32(even, _mm256_slli_epi64(odd, 32), 0xAA))};
}
#endif
// NOLINTEND(portability-simd-intrinsics)

} // namespace exabragg::device
