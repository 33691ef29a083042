"""Code that tests share: real servers, strict stand-ins for hosted services, and waiting."""
