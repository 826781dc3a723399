! {{ mark }}
! OpenRadioss's /MAT/USER01 for solids and shells, over duhem.c.
{% include "core/duhem.f90" %}

module duhem_radioss
  use duhem_interface
  implicit none
contains
  ! One step of a group of elements. F(:, i) has the rows of F, or of F - I. The variable after the
  ! state remembers which, from the first cycle.
  subroutine update_group(request, F, strained, temperature, off, ids, uvar, points)
    type(duhem_request) :: request
    real(c_double), intent(in) :: F(:, :), temperature(:), off(:)
    logical, intent(in) :: strained(:)
    integer, intent(in) :: ids(:)
    real(c_double), intent(inout) :: uvar(:, :)
    type(duhem_point), intent(out) :: points(:)
    real(c_double), target :: state(size(uvar, 2), size(ids))
    integer :: i, last

    last = size(uvar, 2)
    do i = 1, size(ids)
      if (uvar(i, last) == 0) uvar(i, last) = merge(1, 2, F(1, i) > 0.5)
      if (strained(i) .and. all(F(:, i) == 0) .and. all(uvar(i, :6) == 0)) uvar(i, last) = uvar(i, last) + 1
      if (uvar(i, last) > 4) error stop 'duhem: there is no deformation gradient. Set Ismstr = 10.'
      points(i)%strain = F(:, i)
      if (uvar(i, last) > 1) points(i)%strain(1:9:4) = F(1:9:4, i) + 1
      ! A deleted element may have any shape.
      if (off(i) == 0) points(i)%strain = [1, 0, 0, 0, 1, 0, 0, 0, 1]
      state(:, i) = merge(uvar(i, :), 0d0, off(i) /= 0)
      points(i)%temperature = duhem_zero + temperature(i)
      points(i)%start_temperature = 0
      points(i)%state = c_loc(state(1, i))
      points(i)%new_state = c_loc(state(1, i))
    end do
    if (duhem_update_points(request, size(ids), points) >= duhem_failed) then
      i = maxloc(points%status, 1)
      call duhem_stop(points(i)%status, ids(i))
    end if
    do i = 1, size(ids)
      if (off(i) /= 0) uvar(i, :) = state(:, i)
    end do
  end subroutine
end module

subroutine lecmuser01(iin, iout, uparam, maxuparam, nuparam, nuvar, ifunc, maxfunc, nfunc, stifint, userbuf)
  use law_user
  use duhem_interface
  implicit none
  integer :: iin, iout, maxuparam, nuparam, nuvar, maxfunc, nfunc, ifunc(maxfunc)
  double precision :: uparam(maxuparam), stifint
  type(ulawbuf) :: userbuf
  type(duhem_request) :: request
  type(duhem_result) :: none

  read (iin, '(F20.0 / 3F20.0 / 3F20.0)') uparam(1:7)
  request = duhem_card(uparam(1), uparam(2:7), .false., 0d0)
  request%tangent = 0
  nuparam = 7
  nuvar = duhem_states(request%material + 1) + 1
  nfunc = 0
  stifint = duhem_wave_modulus(request, none)
  write (iout, '(5X, A, I0)') 'DUHEM MATERIAL ', request%material + 1
end subroutine

subroutine luser01(nel, nuparam, nuvar, nfunc, ifunc, npf, tf, time, timestep, uparam, rho, volume, &
                   eint, ngl, soundsp, viscmax, uvar, off, sigy, pla, b)
  use law_userso
  use duhem_radioss
  implicit none
  integer :: nel, nuparam, nuvar, nfunc, ifunc(*), npf(*), ngl(nel), i
  double precision :: tf(*), time, timestep, uparam(nuparam), rho(nel), volume(nel), eint(nel)
  double precision :: soundsp(nel), viscmax(nel), uvar(nel, nuvar), off(nel), sigy(nel), pla(nel)
  type(ulawintbuf) :: b
  type(duhem_request) :: request
  type(duhem_point) :: points(nel)

  request = duhem_card(uparam(1), uparam(2:7), .false., timestep)
  call update_group(request, transpose(reshape([b%fpsxx(:nel), b%fpsxy(:nel), b%fpsxz(:nel), &
                                                b%fpsyx(:nel), b%fpsyy(:nel), b%fpsyz(:nel), &
                                                b%fpszx(:nel), b%fpszy(:nel), b%fpszz(:nel)], [nel, 9])), &
                    abs(b%depsxx(:nel)) + abs(b%depsyy(:nel)) + abs(b%depszz(:nel)) + abs(b%depsxy(:nel)) &
                    + abs(b%depsyz(:nel)) + abs(b%depszx(:nel)) > 1d-12, b%temp(:nel), off, ngl, uvar, points)
  do i = 1, nel
    associate (stress => points(i)%result%cauchy)
      b%signxx(i) = stress(1); b%signyy(i) = stress(2); b%signzz(i) = stress(3)
      b%signxy(i) = stress(4); b%signzx(i) = stress(5); b%signyz(i) = stress(6)
    end associate
    soundsp(i) = sqrt(duhem_wave_modulus(request, points(i)%result) / rho(i))
  end do
  b%sigvxx = 0; b%sigvyy = 0; b%sigvzz = 0; b%sigvxy = 0; b%sigvyz = 0; b%sigvzx = 0
  viscmax = 0
end subroutine

subroutine luser01c(nel, nuparam, nuvar, nfunc, ifunc, npf, ngl, tf, time, timestep, uparam, rho0, area, &
                    eint, shf, soundsp, viscmax, pla, uvar, off, sigy, b)
  use law_usersh
  use duhem_radioss
  implicit none
  integer :: nel, nuparam, nuvar, nfunc, ifunc(*), npf(*), ngl(nel), i
  double precision :: tf(*), time, timestep(*), uparam(nuparam), rho0(nel), area(nel), eint(*), shf(nel)
  double precision :: soundsp(nel), viscmax(nel), pla(nel), uvar(nel, nuvar), off(nel), sigy(nel)
  type(ulawcintbuf) :: b
  type(duhem_request) :: request
  type(duhem_point) :: points(nel)
  double precision :: F(9, nel), shear

  request = duhem_card(uparam(1), uparam(2:7), .true., timestep(1))
  F = 0
  F(1, :) = b%fpsxx(:nel); F(2, :) = b%fpsxy(:nel); F(4, :) = b%fpsyx(:nel); F(5, :) = b%fpsyy(:nel)
  call update_group(request, F, abs(b%depsxx(:nel)) + abs(b%depsyy(:nel)) + abs(b%depsxy(:nel)) > 1d-12, &
                    b%temp(:nel), off, ngl, uvar, points)
  do i = 1, nel
    associate (stress => points(i)%result%cauchy)
      b%signxx(i) = stress(1); b%signyy(i) = stress(2); b%signxy(i) = stress(4)
    end associate
    shear = shf(i) * duhem_transverse_shear(request%material)
    b%signyz(i) = b%sigoyz(i) + shear * b%depsyz(i)
    b%signzx(i) = b%sigozx(i) + shear * b%depszx(i)
    b%thkn(i) = b%thkn(i) + points(i)%thickening * b%thklyl(i) * off(i)
    soundsp(i) = sqrt(duhem_wave_modulus(request, points(i)%result) * points(i)%volume / rho0(i))
  end do
  b%sigvxx = 0; b%sigvyy = 0; b%sigvxy = 0; b%sigvyz = 0; b%sigvzx = 0
  b%etse = 1
  viscmax = 0
end subroutine
