! Reads the exported card as OpenRadioss's starter does, and calls the law as its engine does.
subroutine step
  use job
  use law_user
  use law_userso
  use law_usersh
  implicit none
  double precision :: uparam(100), uvar(n, nstatv), speed(n), ones(n), spare(n), stiffness, e(6, n)
  integer :: p, card, listing, nuparam, nuvar, nfunc, ifunc(1)
  type(ulawbuf) :: starter
  type(ulawintbuf) :: solid
  type(ulawcintbuf) :: shell

  open (newunit=card, status='scratch'); open (newunit=listing, status='scratch')
  write (card, '(F20.1 / 3F20.12 / 3F20.12)') constants(:7)
  rewind (card)
  call lecmuser01(card, listing, uparam, 100, nuparam, nuvar, ifunc, 1, nfunc, stiffness, starter)
  close (card); close (listing)
  if (nuvar /= nstatv) error stop 'The card asks for another number of variables.'
  uvar = transpose(state); ones = 1
  e = reshape([(voigt(now(p)%strain, [1, 2, 3, 4, 5, 6]), p=1, n)], [6, n])
  if (ndi == 3) then
    associate (b => solid)
      b%fpsxx(:n) = now%F(1, 1); b%fpsxy(:n) = now%F(1, 2); b%fpsxz(:n) = now%F(1, 3)
      b%fpsyx(:n) = now%F(2, 1); b%fpsyy(:n) = now%F(2, 2); b%fpsyz(:n) = now%F(2, 3)
      b%fpszx(:n) = now%F(3, 1); b%fpszy(:n) = now%F(3, 2); b%fpszz(:n) = now%F(3, 3)
      b%depsxx(:n) = e(1, :); b%depsyy(:n) = e(2, :); b%depszz(:n) = e(3, :)
      b%depsxy(:n) = e(4, :); b%depszx(:n) = e(5, :); b%depsyz(:n) = e(6, :); b%temp = temperature
      call luser01(n, nuparam, nuvar, nfunc, ifunc, ifunc, spare, time, dt, uparam, density * ones, ones, &
                   spare, [(p, p=1, n)], speed, spare, uvar, ones, spare, spare, b)
      do p = 1, n
        points(p)%stress = [b%signxx(p), b%signyy(p), b%signzz(p), b%signxy(p), b%signzx(p), b%signyz(p)]
      end do
    end associate
  else
    associate (b => shell)
      b%fpsxx(:n) = now%F(1, 1); b%fpsxy(:n) = now%F(1, 2); b%fpsyx(:n) = now%F(2, 1); b%fpsyy(:n) = now%F(2, 2)
      b%depsxx(:n) = e(1, :); b%depsyy(:n) = e(2, :); b%depsxy(:n) = e(4, :)
      b%depszx(:n) = e(5, :); b%depsyz(:n) = e(6, :); b%temp = temperature
      b%sigozx(:n) = points%stress(5); b%sigoyz(:n) = points%stress(6); b%thkn = 0; b%thklyl = 1
      call luser01c(n, nuparam, nuvar, nfunc, ifunc, ifunc, [(p, p=1, n)], spare, time, [dt], uparam, &
                    density * ones, ones, spare, ones * 5 / 6, speed, spare, spare, uvar, ones, spare, b)
      do p = 1, n
        points(p)%stress = [b%signxx(p), b%signyy(p), 0d0, b%signxy(p), b%signzx(p), b%signyz(p)]
      end do
      points%thickening = b%thkn(:n)
    end associate
  end if
  state = transpose(uvar); points%wave = density * speed**2
end subroutine
