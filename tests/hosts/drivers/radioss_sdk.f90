! Stand-ins for the modules of OpenRadioss's SDK, with the fields that a law uses.
module law_user
  type :: ulawbuf
    integer :: id
  end type
end module

module law_userso
  type :: ulawintbuf
    double precision, dimension(128) :: fpsxx, fpsxy, fpsxz, fpsyx, fpsyy, fpsyz, fpszx, fpszy, fpszz, &
      depsxx, depsyy, depszz, depsxy, depsyz, depszx, signxx, signyy, signzz, signxy, signyz, signzx, &
      sigvxx, sigvyy, sigvzz, sigvxy, sigvyz, sigvzx, temp
  end type
end module

module law_usersh
  type :: ulawcintbuf
    double precision, dimension(128) :: fpsxx, fpsxy, fpsyx, fpsyy, depsxx, depsyy, depsxy, depsyz, &
      depszx, sigoyz, sigozx, signxx, signyy, signxy, signyz, signzx, sigvxx, sigvyy, sigvxy, sigvyz, &
      sigvzx, thkn, thklyl, etse, temp
  end type
end module
