! The types and functions of duhem.h.
module duhem_interface
  use, intrinsic :: iso_c_binding
  implicit none
  integer(c_int), parameter :: duhem_materials = {{ materials | length }}, duhem_most_states = {{ most_states }}
  integer(c_int), parameter :: duhem_plane_stress = 52, duhem_failed = 2
  real(c_double), parameter :: duhem_zero = {{ zero }}_c_double

  type, bind(c) :: duhem_request
    integer(c_int) :: material = 0, measure = 0, stress_free = 0, tangent = 1
    real(c_double) :: dt = 0, axes(6) = 0
  end type
  type, bind(c) :: duhem_result
    ! Arrays of C are transposed here: jaumann(b, a) is the derivative of stress a by strain b.
    real(c_double) :: S(6), dS_dE(6, 6), cauchy(6), jaumann(6, 6), energy, dissipation, range_ratio
  end type
  type, bind(c) :: duhem_point
    real(c_double) :: strain(9), temperature, start_temperature, fields({{ most_inputs + 1 }})
    type(c_ptr) :: state, new_state
    type(duhem_result) :: result
    real(c_double) :: volume, thickness, thickening
    integer(c_int) :: status
  end type

  interface
    integer(c_int) function duhem_update_points(request, n, points) bind(c)
      import
      type(duhem_request) :: request
      integer(c_int), value :: n
      type(duhem_point) :: points(*)
    end function
    subroutine duhem_spoil(request, point) bind(c)
      import
      type(duhem_request) :: request
      type(duhem_point) :: point
    end subroutine
    real(c_double) function duhem_wave_modulus(request, result) bind(c)
      import
      type(duhem_request) :: request
      type(duhem_result) :: result
    end function
    real(c_double) function duhem_transverse_shear(material) bind(c)
      import
      integer(c_int), value :: material
    end function
    subroutine duhem_stop(status, element) bind(c)
      import
      integer(c_int), value :: status, element
    end subroutine
  end interface

  integer, parameter :: duhem_states(duhem_materials) = [ &
{% for material in materials %}
    {{ material.variables | length }}{{ "]" if loop.last else ", &" }}
{% endfor %}
  logical, parameter :: duhem_has_fields(duhem_materials) = [ &
{% for material in materials %}
    {{ ".true." if material.inputs | reject("eq", "TEMPERATURE") | list else ".false." }}{{ "]" if loop.last else ", &" }}
{% endfor %}

contains

  ! The request for a card that gives a material's number, from 1 on, and its axes.
  type(duhem_request) function duhem_card(number, axes, shell, dt) result(request)
    real(c_double), intent(in) :: number, axes(6), dt
    logical, intent(in) :: shell
    if (nint(number) < 1 .or. nint(number) > duhem_materials) &
      error stop 'duhem: the card has no known number of a material. Use the exported card.'
    if (duhem_has_fields(nint(number))) &
      error stop 'duhem: the material needs field variables, and this solver passes none.'
    request = duhem_request(material=nint(number) - 1, dt=dt, axes=axes)
    if (shell) request%stress_free = duhem_plane_stress
  end function
end module
