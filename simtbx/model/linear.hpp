// Three-vectors and 3 x 3 matrices for the host and the device.
// Products are written with explicit fma, so that every instantiation rounds alike.
#pragma once

#include "simtbx/device/vendor.hpp"

#include <cmath>

namespace exabragg {

inline constexpr double pi = 3.14159265358979323846;

template <class T> struct Vector {
  T x, y, z;

  EXABRAGG_INLINE T operator[](int axis) const { return axis == 0 ? x : (axis == 1 ? y : z); }
  template <class To> [[nodiscard]] EXABRAGG_INLINE Vector<To> as() const {
    return {static_cast<To>(x), static_cast<To>(y), static_cast<To>(z)};
  }
  bool operator==(const Vector&) const = default;
};

/// Stored by rows; acts on column vectors.
template <class T> struct Matrix {
  Vector<T> x, y, z;

  EXABRAGG_INLINE Vector<T> operator[](int row) const { return row == 0 ? x : (row == 1 ? y : z); }
  template <class To> [[nodiscard]] EXABRAGG_INLINE Matrix<To> as() const {
    return {x.template as<To>(), y.template as<To>(), z.template as<To>()};
  }
};

using Vec3 = Vector<double>;
using Mat3 = Matrix<double>;
using Miller = Vector<int>;

template <class T> EXABRAGG_INLINE Vector<T> operator+(Vector<T> a, Vector<T> b) {
  return {a.x + b.x, a.y + b.y, a.z + b.z};
}
template <class T> EXABRAGG_INLINE Vector<T> operator-(Vector<T> a, Vector<T> b) {
  return {a.x - b.x, a.y - b.y, a.z - b.z};
}
template <class T> EXABRAGG_INLINE Vector<T> operator*(T factor, Vector<T> a) {
  return {factor * a.x, factor * a.y, factor * a.z};
}
/// factor a + b
template <class T> EXABRAGG_INLINE Vector<T> multiply_add(T factor, Vector<T> a, Vector<T> b) {
  using std::fma;
  return {fma(factor, a.x, b.x), fma(factor, a.y, b.y), fma(factor, a.z, b.z)};
}
template <class T> EXABRAGG_INLINE T dot(Vector<T> a, Vector<T> b) {
  using std::fma;
  return fma(a.x, b.x, fma(a.y, b.y, a.z * b.z));
}
template <class T> EXABRAGG_INLINE T norm2(Vector<T> a) { return dot(a, a); }
template <class T> EXABRAGG_INLINE T norm(Vector<T> a) { return std::sqrt(norm2(a)); }
template <class T> EXABRAGG_INLINE Vector<T> unit(Vector<T> a) { return (T(1) / norm(a)) * a; }
template <class T> EXABRAGG_INLINE Vector<T> absolute(Vector<T> a) {
  return {std::fabs(a.x), std::fabs(a.y), std::fabs(a.z)};
}
template <class T> EXABRAGG_INLINE Vector<T> cross(Vector<T> a, Vector<T> b) {
  return {a.y * b.z - a.z * b.y, a.z * b.x - a.x * b.z, a.x * b.y - a.y * b.x};
}

template <class T> EXABRAGG_INLINE Vector<T> operator*(const Matrix<T>& m, Vector<T> v) {
  return {dot(m.x, v), dot(m.y, v), dot(m.z, v)};
}
/// The row vector v times m.
template <class T> EXABRAGG_INLINE Vector<T> operator*(Vector<T> v, const Matrix<T>& m) {
  return multiply_add(v.x, m.x, multiply_add(v.y, m.y, v.z * m.z));
}
template <class T> EXABRAGG_INLINE Matrix<T> operator*(const Matrix<T>& a, const Matrix<T>& b) {
  return {a.x * b, a.y * b, a.z * b};
}
template <class T> EXABRAGG_INLINE Matrix<T> transpose(const Matrix<T>& m) {
  return {{m.x.x, m.y.x, m.z.x}, {m.x.y, m.y.y, m.z.y}, {m.x.z, m.y.z, m.z.z}};
}
template <class T> EXABRAGG_INLINE T determinant(const Matrix<T>& m) {
  return dot(m.x, cross(m.y, m.z));
}
template <class T> EXABRAGG_INLINE Matrix<T> inverse(const Matrix<T>& m) {
  const T factor = T(1) / determinant(m);
  return transpose(
      Matrix<T>{factor * cross(m.y, m.z), factor * cross(m.z, m.x), factor * cross(m.x, m.y)});
}
template <class T> EXABRAGG_INLINE Matrix<T> diagonal(Vector<T> v) {
  return {{v.x, 0, 0}, {0, v.y, 0}, {0, 0, v.z}};
}

inline Mat3 unit_rows(const Mat3& m) { return {unit(m.x), unit(m.y), unit(m.z)}; }

inline constexpr Mat3 identity{{1, 0, 0}, {0, 1, 0}, {0, 0, 1}};

/// The right-handed rotation about a unit axis (Rodrigues' formula).
EXABRAGG_INLINE Mat3 rotation(Vec3 axis, double radians) {
  const double sine = std::sin(radians);
  const double cosine = std::cos(radians);
  const auto turn = [&](Vec3 v) {
    return cosine * v + sine * cross(axis, v) + (1 - cosine) * dot(axis, v) * axis;
  };
  return transpose(Mat3{turn({1, 0, 0}), turn({0, 1, 0}), turn({0, 0, 1})});
}

} // namespace exabragg
