# The containers print it. With "oops" they exit at once, and with "broken" they stay ready and report errors.
level: info
